# Draws a synthetic clinic, stacks its landmarks, and fits coxph to them. Run it in this folder.
library(survival)
set.seed(1)
n <- 150
people <- data.frame(id = 1:n, age = round(rnorm(n, 60, 10)), lab = exp(rnorm(n, 0, 0.7)))
waits <- cbind(runif(n, 30, 90), rexp(n, people$lab / 60), rexp(n, exp((people$age - 60) / 20) / 120))
people$time <- ceiling(apply(waits, 1, min))  # whole months, so that events tie with each other and with landmarks
people$status <- apply(waits, 1, which.min) - 1
people$weight <- sample(1:3, n, TRUE)
visits <- do.call(rbind, lapply(1:n, function(i) {
  time <- sort(c(0, sample(1:40, 3)))
  data.frame(id = i, time = time, lab = round(people$lab[i] * exp(rnorm(4, time / 50, 0.3)), 2))
}))
visits$lab[visits$time > 0 & runif(nrow(visits)) < 0.2] <- NA
people$lab <- NULL
write.csv(people, "synthetic_people.csv", row.names = FALSE)
write.csv(visits, "synthetic_visits.csv", row.names = FALSE)

window <- 24
stacked <- do.call(rbind, lapply(c(6, 12, 24), function(s) {
  known <- visits[visits$time <= s & !is.na(visits$lab), ]
  rows <- merge(people[people$time > s, ], known[!duplicated(known$id, fromLast = TRUE), c("id", "lab")])
  transform(rows, landmark = s, status = ifelse(time - s > window, 0, status), time = pmin(time - s, window))
}))
exact <- coxph.control(eps = 1e-12, toler.chol = 1e-14)
fit <- function(cause, weights = rep(1, nrow(stacked))) {
  found <- coxph(Surv(time, status == cause) ~ age + log(lab) * landmark + cluster(id), stacked, weights, control = exact)
  list(coef = unname(coef(found)), se = unname(sqrt(diag(vcov(found)))))
}
csc <- riskRegression::CSC(prodlim::Hist(time, status) ~ age + log(lab) * landmark, data = stacked)
risk <- riskRegression::predictRisk(csc, data.frame(age = 65, lab = 2, landmark = 18), c(12, 24), cause = 1)
expected <- list(event = fit(1), competing = fit(2), weighted = fit(1, stacked$weight), risk = c(risk))
jsonlite::write_json(expected, "stacked_expected.json", digits = NA)
