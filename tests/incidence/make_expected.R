# R's values for test_incidence.py, on the synthetic cohorts that this script also writes.
# Run it in this folder: Rscript make_expected.R
library(survival)
library(cmprsk)

set.seed(1)
cohort <- function(name, n, groups, digits) {
  group <- sample(letters[1:groups], n, replace = TRUE)
  times <- cbind(runif(n, 0, 4 + 2 * (group == "a")), rexp(n, 0.2 + 0.2 * (group == "b")), rexp(n, 0.3), rexp(n, 0.1))
  data.frame(cohort = name, time = round(apply(times, 1, min), digits), status = max.col(-times) - 1, group)
}
all <- rbind(cohort("continuous", 120, 2, 5), cohort("tied", 200, 4, 0), cohort("small", 24, 3, 1))

tests <- curves <- NULL
for (name in unique(all$cohort)) {
  d <- all[all$cohort == name, ]
  gray <- cuminc(d$time, d$status, d$group)$Tests
  tests <- rbind(tests, data.frame(cohort = name, cause = rownames(gray), gray))
  fit <- summary(survfit(Surv(time, factor(status, 0:3)) ~ group, d), times = c(0, 1, 2, 3))
  for (cause in 1:3) {
    curves <- rbind(curves, data.frame(
      cohort = name, cause, group = sub("group=", "", fit$strata), time = fit$time, at_risk = fit$n.risk[, 1],
      estimate = fit$pstate[, cause + 1], se = fit$std.err[, cause + 1],
      lower = fit$lower[, cause + 1], upper = fit$upper[, cause + 1]
    ))
  }
}
write.csv(all, "synthetic.csv", row.names = FALSE)
write.csv(tests, "expected_tests.csv", row.names = FALSE)
write.csv(curves, "expected_curves.csv", row.names = FALSE)
