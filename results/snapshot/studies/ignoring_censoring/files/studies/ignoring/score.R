# riskRegression's Score, with weights for censoring from Kaplan-Meier or from a Cox model. That model has the
# risk, on the scale of a log hazard ratio, and with covariates = TRUE also the other columns of X.
suppressMessages({
  library(riskRegression)
  library(prodlim)
  library(survival)
})
data.table::setDTthreads(1)

estimate <- function(X, y, times, seed, weights = "km", covariates = FALSE) {
  cohort <- cbind(y[c("time", "status")], X, score = log(-log1p(-X$risk)))
  terms <- if (weights == "km") "1" else c("score", if (covariates) setdiff(names(X), "risk"))
  found <- Score(
    list(model = X$risk), reformulate(terms, "Hist(time, status)"), data = cohort, times = times, cause = 1,
    metrics = c("auc", "brier"), summary = "ipa", cens.model = weights, se.fit = FALSE, contrasts = FALSE
  )
  own <- function(table, column) table[[column]][table$model == "model"]
  list(auc = own(found$AUC$score, "AUC"), brier = own(found$Brier$score, "Brier"), ipa = own(found$Brier$score, "IPA"))
}
