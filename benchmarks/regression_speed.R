# Fits both causes with one R peer to each of some files, and prints as JSON the median CPU time that a file took,
# and the first file's linear predictors for the event of interest. Arguments: the peer, and the files.
suppressMessages({
  library(survival)
  library(prodlim)
})
arguments <- commandArgs(TRUE)
times <- c(2, 4, 8)

smooth <- function(optimizer) {
  function(d, terms) {
    formula <- reformulate(sprintf("s(%s, bs = 'cr', k = 6)", terms), "time")
    fits <- lapply(1:2, function(cause) {
      d$case <- as.numeric(d$status == cause)
      mgcv::gam(formula, mgcv::cox.ph(), d, weights = case, optimizer = optimizer)
    })
    fits[[1]]$linear.predictors
  }
}
peers <- list(
  mgcv = smooth(c("outer", "newton")),
  mgcv_efs = smooth("efs"),
  riskRegression = function(d, terms) {
    model <- riskRegression::CSC(reformulate(terms, quote(Hist(time, status))), d)
    riskRegression::predictRisk(model, d, times, cause = 1)
    model$models[[1]]$linear.predictors
  },
  cmprsk = function(d, terms) {
    x <- as.matrix(d[terms])
    fits <- lapply(1:2, function(cause) cmprsk::crr(d$time, d$status, x, failcode = cause))
    predict(fits[[1]], x)
    drop(x %*% fits[[1]]$coef)
  }
)

peer <- peers[[arguments[1]]]
sets <- lapply(arguments[-1], read.csv)
terms <- setdiff(names(sets[[1]]), c("time", "status"))
invisible(suppressWarnings(peer(sets[[1]][1:200, ], terms[1:2]))) # loads the package off the clock
runs <- lapply(sets, function(d) {
  used <- system.time(predictor <- peer(d, terms))
  list(seconds = used[[1]] + used[[2]], predictor = as.numeric(predictor))
})
result <- list(seconds = median(sapply(runs, `[[`, "seconds")), predictor = runs[[1]]$predictor)
cat("\n", jsonlite::toJSON(result, digits = 8), "\n", sep = "")
