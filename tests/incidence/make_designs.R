# R's values for test_designs.py, on the synthetic cohort that this script also writes.
# Run it in this folder: Rscript make_designs.R
library(survival)

set.seed(2)
n <- 120
entry <- round(runif(n, 0, 3), 1) * (runif(n) < 0.6)
times <- cbind(runif(n, 0, 6), rexp(n, 0.3), rexp(n, 0.2))
d <- data.frame(
  entry, time = round(entry + 0.1 + apply(times, 1, min), 1), status = max.col(-times) - 1,
  weight = round(runif(n, 0.5, 4), 2), cluster = sample(30, n, replace = TRUE)
)

curves <- NULL
for (design in c("entry", "weight", "cluster", "entry weight", "entry cluster", "weight cluster",
                 "entry weight cluster", "entry weight cluster given")) {
  has <- function(field) grepl(field, design)
  own <- transform(d, entry = entry * has("entry"), weight = weight^has("weight"), id = seq_len(n))
  if (!has("cluster")) own$cluster <- own$id
  if (has("given")) own <- transform(own[own$time > 1.5, ], entry = pmax(entry, 1.5))
  fit <- survfit(Surv(entry, time, factor(status, 0:2)) ~ 1, own, weights = weight, id = id, cluster = cluster)
  for (cause in 1:2) {
    curves <- rbind(curves, data.frame(
      design, cause, time = fit$time,
      estimate = round(fit$pstate[, cause + 1], 9), se = round(fit$std.err[, cause + 1], 9)
    ))
  }
}
write.csv(d, "synthetic_designs.csv", row.names = FALSE)
write.csv(curves, "expected_designs.csv", row.names = FALSE, quote = FALSE)
