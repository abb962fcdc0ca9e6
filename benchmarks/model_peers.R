# Fits one R model to a training file, and prints as JSON its risks of both causes and the seconds it took.
# Arguments: the peer, the training file, the test file, the number of trees, and the times.
suppressMessages({
  library(survival)
  library(prodlim)
  library(splines)
})
options(rf.cores = 1, mc.cores = 1)
arguments <- commandArgs(TRUE)
peer <- arguments[1]
train <- read.csv(arguments[2], stringsAsFactors = TRUE)
test <- read.csv(arguments[3], stringsAsFactors = TRUE)
times <- as.numeric(arguments[-(1:4)])
invisible(loadNamespace(if (peer == "randomForestSRC") peer else "riskRegression"))
clock <- function(work) system.time(work)[["elapsed"]]

if (peer == "randomForestSRC") {
  set.seed(1)
  fit <- clock(model <- randomForestSRC::rfsrc(Surv(time, status) ~ ., train, ntree = as.integer(arguments[4]), perf.type = "none"))
  predict <- clock(predicted <- predict(model, test))
  passed <- findInterval(times, predicted$time.interest)
  risks <- lapply(1:2, function(cause) cbind(0, predicted$cif[, , cause])[, passed + 1])
} else {
  terms <- names(test)
  if (peer == "cox_splines") {  # natural splines with four knots, the outer two at the 5th and 95th centiles
    for (j in which(sapply(train[terms], function(column) is.numeric(column) && length(unique(column)) > 9))) {
      knots <- quantile(train[[terms[j]]], c(0.05, 0.35, 0.65, 0.95))
      terms[j] <- sprintf(
        "ns(%s, knots = c(%f, %f), Boundary.knots = c(%f, %f))", terms[j], knots[2], knots[3], knots[1], knots[4]
      )
    }
  }
  formula <- reformulate(terms, quote(Hist(time, status)))
  fit <- clock(model <- suppressWarnings(riskRegression::CSC(formula, train)))
  predict <- clock(risks <- suppressWarnings(lapply(1:2, function(cause) {
    riskRegression::predictRisk(model, test, times, cause = cause)
  })))
}
cat("\n", jsonlite::toJSON(list(fit = fit, predict = predict, risks = risks), digits = 10, na = "null"), "\n", sep = "")
