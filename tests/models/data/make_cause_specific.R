# Makes three_causes.csv, a synthetic cohort, and riskRegression's values for it, with and without tied times.
# Run it in this folder: Rscript make_cause_specific.R
suppressMessages({
  library(survival); library(prodlim); library(riskRegression); library(jsonlite)
})
set.seed(2017)
n <- 700
d <- data.frame(x = round(rnorm(n), 2), z = rbinom(n, 1, 0.4), group = sample(c("a", "b", "c"), n, TRUE))
latent <- cbind(
  runif(n, 1, 30),
  rexp(n, 0.035 * exp(0.7 * d$x + 0.4 * d$z)),
  rexp(n, 0.03 * exp(-0.3 * d$x + 0.5 * (d$group == "c"))),
  rexp(n, 0.01 * exp(0.6 * d$z))
)
d$exact <- round(apply(latent, 1, min), 5)
d$tied <- floor(d$exact)
d$status <- apply(latent, 1, which.min) - 1
write.csv(d, "three_causes.csv", row.names = FALSE)

times <- c(0.5, 3, 7.5, 15)
expected <- list(times = times)
for (column in c("exact", "tied")) for (n_causes in 2:3) {
  cohort <- transform(d, time = d[[column]], status = pmin(status, n_causes), group = factor(group))
  model <- CSC(Hist(time, status) ~ x + z + group, cohort, cause = 1)
  first <- predict(model, cohort[1:8, ], times, cause = 1, se = TRUE)
  expected[[paste(column, n_causes)]] <- list(
    coef = unname(lapply(model$models, coef)),
    se = unname(lapply(model$models, function(cox) sqrt(diag(vcov(cox))))),
    risks = lapply(1:n_causes, function(cause) predictRisk(model, cohort[1:8, ], times, cause = cause)),
    limits = list(first$absRisk.lower, first$absRisk.upper)
  )
}
writeLines(toJSON(expected, digits = 10, pretty = TRUE), "cause_specific_expected.json")
