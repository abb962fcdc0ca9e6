# randomForestSRC at its defaults, but that it imputes gaps instead of dropping those subjects. With tune = TRUE
# it first tries twelve settings: from the defaults, each change is kept if it lowers the out-of-bag Brier score
# of the event of interest at the study's times. Further settings go to rfsrc.
suppressMessages(library(randomForestSRC))
options(rf.cores = 1, mc.cores = 1)

fit_predict <- function(X, y, X_new, times, seed, tune = FALSE, trees = 500, ...) {
  cohort <- cbind(y[c("time", "status")], X)
  grow <- function(settings, ntree, stream = 0) {
    fixed <- list(ntree = ntree, na.action = "na.impute", perf.type = "none", seed = -1 - seed %/% 4 - stream)
    do.call(rfsrc, c(list(Surv(time, status) ~ ., quote(cohort)), fixed, settings))
  }
  forest <- grow(if (tune) best_settings(grow, y, times, ncol(X), ceiling(trees / 20)) else list(...), trees)
  predicted <- predict(forest, X_new, na.action = "na.impute")
  risks_at(predicted$cif, predicted$time.interest, times)
}

best_settings <- function(grow, y, times, p, ntree) {
  observed <- outer(y$time, times, "<=") * (y$status == 1) / uncensored_before(y)
  # A small forest's own noise would count against small leaves. In the product of two forests' errors it cancels.
  brier <- function(settings) {
    forests <- lapply(1:2, function(stream) grow(settings, ntree, stream))
    errors <- lapply(forests, function(each) observed - risks_at(each$cif.oob, each$time.interest, times))
    mean(errors[[1]] * errors[[2]], na.rm = TRUE)
  }
  most <- min(p, 60)
  changes <- list(
    list(nodesize = 30), list(nsplit = 2), list(cause = 1), list(mtry = ceiling(most / 2)), list(mtry = most),
    list(splitrule = "logrank"), list(nodesize = 60), list(nodesize = 120), list(nodesize = 15),
    list(nodesize = 6), list(nsplit = 10)
  )
  best <- list()
  lowest <- brier(best)
  for (change in changes) {
    score <- brier(modifyList(best, change))
    if (score < lowest) {
      best <- modifyList(best, change)
      lowest <- score
    }
  }
  best
}

# Each subject's chance of being uncensored just before their own time, by Kaplan-Meier.
uncensored_before <- function(y) {
  steps <- sort(unique(y$time))
  censored <- tabulate(match(y$time[y$status == 0], steps), length(steps))
  later <- nrow(y) - findInterval(steps, sort(y$time))
  c(1, cumprod(later / (later + censored)))[match(y$time, steps)]
}

risks_at <- function(cif, steps, times) cbind(0, cif[, , 1])[, findInterval(times, steps) + 1, drop = FALSE]
