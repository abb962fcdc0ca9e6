# Makes formulas.csv, a synthetic cohort, and what survival and cmprsk find in it for some formulas.
# Run it in this folder: Rscript make_formulas.R
suppressMessages({
  library(survival); library(splines); library(cmprsk); library(jsonlite)
})
set.seed(1994)
n <- 500
d <- data.frame(
  age = round(rnorm(n, 62, 11)), acr = round(exp(rnorm(n, 3, 1.2)), 1) + 0.1, nodes = rpois(n, 1.2),
  sex = sample(c("female", "male"), n, TRUE), stage = sample(1:3, n, TRUE), ward = sample(c("a", "b", "c"), n, TRUE)
)
male <- d$sex == "male"
latent <- cbind(
  runif(n, 2, 30),
  rweibull(n, 1 + 0.5 * male, 22 * exp(-0.3 * (log(d$acr) - 3) - 0.002 * (d$age - 60)^2 - 0.1 * d$stage + 0.3)),
  rexp(n, 0.03 * exp(0.04 * (d$age - 62)))
)
d$exact <- round(apply(latent, 1, min), 6)
d$tied <- ceiling(d$exact)
d$status <- apply(latent, 1, which.min) - 1
stopifnot(!anyDuplicated(d$exact))
write.csv(d, "formulas.csv", row.names = FALSE)

d <- transform(d, sex = factor(sex), ward = factor(ward))
new <- transform(d[1:4, ], age = c(15, 50, 71.5, 105))  # two lie beyond the knots
formulas <- c(
  "ns(age, 3) + sex * log(acr)",
  "ns(age, knots = c(55, 70), Boundary.knots = c(45, 80)) * sex + ns(log(acr), df = 2)",
  "relevel(factor(stage), ref = '2') * ward + I(age^2 / 100) + scale(age) + I(acr > 30)",
  "ward + ward:sqrt(acr) + pmin(age, 70) + ns(nodes, 4)",
  "(age + sex + ward)^2 - sex:ward"
)
control <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 50)
wald <- function(fit, k) drop(coef(fit)[k] %*% solve(vcov(fit)[k, k], coef(fit)[k]))
expected <- lapply(formulas, function(terms) {
  found <- list(formula = terms)
  for (column in c("exact", "tied")) {
    d$time <- d[[column]]
    cox <- lapply(1:2, function(cause) {
      fit <- coxph(as.formula(paste0("Surv(time, status == ", cause, ") ~", terms)), d, control = control, x = TRUE)
      zph <- cox.zph(fit)$table
      curves <- try(summary(survfit(fit, new), c(3, 10)), silent = TRUE)  # not without a main effect
      list(
        coef = coef(fit), se = sqrt(diag(vcov(fit))), zph = zph[, "chisq"], df = zph[, "df"], zph_p = zph[, "p"],
        wald = sapply(fit$assign, wald, fit = fit), risks = if (is.list(curves)) t(1 - curves$surv)
      )
    })
    x <- model.matrix(as.formula(paste("~", terms)), d)[, -1]
    fit <- crr(d$time, d$status, x, gtol = 1e-12, maxiter = 100)
    found[[column]] <- list(cox = cox, crr = list(coef = fit$coef, se = sqrt(diag(fit$var))))
  }
  # The terms are worked out before the rows are split, so that knots and centres are the cohort's.
  long <- finegray(Surv(exact, factor(status)) ~ id, transform(d, id = 1:n), etype = "1")
  blocks <- split(seq_len(ncol(x)), attr(model.matrix(as.formula(paste("~", terms)), d), "assign")[-1])
  for (k in names(blocks)) long[[paste0("b", k)]] <- x[long$id, blocks[[k]]]
  formula <- reformulate(paste0("b", names(blocks)), "Surv(fgstart, fgstop, fgstatus)")
  fit <- coxph(formula, long, weights = fgwt, control = control, robust = FALSE, x = TRUE)
  c(found, list(finegray = list(coef = coef(fit), zph = cox.zph(fit)$table[, "chisq"])))
})
writeLines(toJSON(expected, digits = I(11), auto_unbox = TRUE), "formulas_expected.json")
