# Writes pooled_expected.json: random-effects meta-analyses of synthetic estimates, by metafor.
# Run it in this folder: Rscript make_pooled.R
library(metafor)
set.seed(1)
cases <- lapply(list(c(2, 0.3), c(3, 0), c(5, 0.05), c(8, 0.4), c(12, 0), c(25, 0.2)), function(design) {
  errors <- round(runif(design[1], 0.05, 0.4), 3)
  values <- round(rnorm(design[1], 1, sqrt(errors^2 + design[2]^2)), 3)
  fit <- rma(values, sei = errors, method = "REML", test = "adhoc", control = list(threshold = 1e-12, maxiter = 1e4))
  new <- if (design[1] > 2) predict(fit) else list(pi.lb = NA, pi.ub = NA)
  list(values = values, errors = errors,
       expected = c(fit$b, fit$ci.lb, fit$ci.ub, new$pi.lb, new$pi.ub, sqrt(fit$tau2), fit$I2 / 100))
})
writeLines(jsonlite::toJSON(cases, digits = 12, na = "null"), "pooled_expected.json")
