# Fits a cohort with survival and mets, and prints as JSON each fit's best CPU time and coefficients.
# Arguments: the file, and the fields to allow for.
suppressMessages({
  library(survival)
  library(mets)
})
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[1])
has <- function(field) field %in% arguments[-1]
terms <- c(grep("^x", names(d), value = TRUE), if (has("strata")) "strata(centre)", if (has("cluster")) "cluster(cluster)")
model <- function(outcome) reformulate(terms, sprintf(outcome, if (has("entry")) "entry, time" else "time"))
d$w <- if (has("weight")) d$weight

cox <- list(
  coxph = function(cause) {
    formula <- model(paste0("Surv(%s, status == ", cause, ")"))
    if (has("weight")) coxph(formula, d, weights = w, robust = TRUE) else coxph(formula, d)
  },
  mets = function(cause) phreg(model(paste0("Surv(%s, status == ", cause, ")")), d, weights = d$w)
)
fine_gray <- function(cause) cifregFG(model("Event(%s, status)"), d, cause = cause, weights = d$w)
timed <- function(fit, causes) {
  seconds <- c()
  while (length(seconds) < 30 && sum(seconds) < 1) {
    used <- system.time(fits <- lapply(causes, fit), gcFirst = FALSE)
    seconds <- c(seconds, used[[1]] + used[[2]])
  }
  list(seconds = min(seconds), coef = as.numeric(fits[[1]]$coef))
}
result <- list(
  cox = lapply(cox, timed, 1), `cause-specific` = lapply(cox, timed, 1:2),
  `fine-gray` = list(mets = timed(fine_gray, 1:2))
)
cat("\n", jsonlite::toJSON(result, digits = 8, auto_unbox = TRUE), "\n", sep = "")
