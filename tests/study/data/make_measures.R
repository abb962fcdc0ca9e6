# Makes a small synthetic cohort with predicted risks, and R's values of the study's measures on it.
# Run in this folder, with pec 2025.06.24, KMsurv 0.1-6 and jsonlite: Rscript make_measures.R
library(pec)
library(survival)
set.seed(1)
k <- 8
draw <- function(n) {
  x <- round(rnorm(n), 1) # coarse, so that markers tie
  ends <- cbind(sample(k + 2, n, TRUE), 1 + rgeom(n, plogis(x - 2)), 1 + rgeom(n, 0.08))
  data.frame(time = pmin(k, apply(ends, 1, min)), status = apply(ends, 1, which.min) - 1, x = x)
}
train <- draw(120)
test <- draw(80)
cif <- round(0.8 * (1 - outer(1 - plogis(test$x - 2), 1:k, "^")), 4)
marker <- -rowSums(log(1 - cif))

brier <- function(risk) {
  pec(list(model = risk), Hist(time, status) ~ 1, test, times = 0:(k - 1), cause = 1, exact = FALSE,
      cens.model = "marginal", reference = FALSE, verbose = FALSE)
}
current <- brier(cbind(0, cif[, -k]))
ahead <- brier(cif)

# The actuarial survival curve at times 0 to k, where `event` marks the endings that count.
life_table <- function(time, event) {
  counts <- function(who) c(tabulate(time[who], k), 0)
  KMsurv::lifetab(0:(k + 1), sum(time > 0), counts(!event), counts(event))$surv
}
# The C-index of Heyard et al. (2020), from that curve and a Mann-Whitney statistic at each time.
S <- life_table(train$time, train$status == 1)
auc <- sapply(1:(k - 1), function(t) {
  cases <- marker[test$time == t & test$status == 1]
  controls <- marker[test$time > t]
  if (length(cases) == 0) NA else wilcox.test(cases, controls, exact = FALSE)$statistic / length(cases) / length(controls)
})

write.csv(train[1:2], "metrics_train.csv", row.names = FALSE)
write.csv(data.frame(test[1:2], cif_ = cif), "metrics_test.csv", row.names = FALSE)
jsonlite::write_json(list(
  c_index = weighted.mean(auc, (-diff(S) * S[-1])[1:(k - 1)], na.rm = TRUE),
  ibs = as.numeric(crps(current, times = k - 1)),
  ibs_shifted = as.numeric(crps(ahead, times = k - 1)),
  brier = current$AppErr$model,
  # For G, the paper counts a subject with an event as lost one interval earlier.
  censoring_survival = life_table(train$time - (train$status > 0), train$status == 0)[1:k]
), "metrics_expected.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
