# Makes limits_expected.json: 95% limits of the risks of the first patients in three_causes.csv.
# Run it in this folder: Rscript make_limits.R
suppressMessages({
  library(survival); library(prodlim); library(riskRegression); library(jsonlite)
})
d <- transform(read.csv("three_causes.csv"), time = exact, group = factor(group), id = seq_along(exact))
times <- c(0.5, 3, 7.5, 15)
limits <- function(model) {
  curves <- summary(survfit(model, d[1:8, ], conf.type = "log-log"), times)
  list(t(1 - curves$upper), t(1 - curves$lower))
}
long <- finegray(Surv(time, factor(status)) ~ ., d, etype = "1")
fine_gray <- coxph(Surv(fgstart, fgstop, fgstatus) ~ x + z + group, long, weights = fgwt, cluster = id)
specific <- function(cause) {
  risks <- predict(CSC(Hist(time, status) ~ x + z + group, d), d[1:8, ], times, cause = cause, se = TRUE)
  list(risks$absRisk.lower, risks$absRisk.upper)
}
expected <- list(
  times = times,
  cox = list(limits(coxph(Surv(time, status == 1) ~ x + z + group, d))),
  `fine-gray` = list(limits(fine_gray)),
  `cause-specific` = lapply(1:3, specific)
)
writeLines(toJSON(expected, digits = 6), "limits_expected.json")
