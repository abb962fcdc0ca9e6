# Makes designs.csv, a synthetic cohort, and what survival, cmprsk and mets find in it with delayed entry,
# weights, clusters and strata. Run it in this folder: Rscript make_designs.R
suppressMessages({
  library(survival); library(cmprsk); library(mets); library(jsonlite)
})
set.seed(2011)
n <- 360
d <- data.frame(
  x = round(rnorm(n), 2), arm = rbinom(n, 1, 0.5), centre = sample(c("a", "b", "c"), n, TRUE),
  cluster = sample(90, n, TRUE), weight = sample(c(0.5, 1, 2.5, 7), n, TRUE), id = 1:n
)
latent <- cbind(
  runif(n, 1, ifelse(d$arm == 1, 8, 20)),
  rexp(n, 0.08 * exp(0.6 * d$x - 0.3 * d$arm + 0.5 * (d$centre == "b"))), rexp(n, 0.07 * exp(-0.3 * d$x))
)
d$exact <- round(apply(latent, 1, min), 6)
d$tied <- ceiling(2 * d$exact) / 2
d$status <- apply(latent, 1, which.min) - 1
d$entry <- floor(2 * d$exact * runif(n) * (runif(n) < 0.7)) / 2
stopifnot(!anyDuplicated(d$exact))
write.csv(d[names(d) != "id"], "designs.csv", row.names = FALSE)

new <- data.frame(x = c(-1, 0.5, 1.5), arm = c(0, 1, 0), centre = c("a", "b", "c"))
times <- 1:7
control <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 50)
hazards <- function(fit) t(sapply(1:3, function(i) summary(survfit(fit, new[i, ], se.fit = FALSE), times)$cumhaz))
described <- function(fit) list(coef = coef(fit), se = sqrt(diag(vcov(fit))), risks = 1 - exp(-hazards(fit)))
# The product-limit risks of the first cause at 6, for someone who is free of events at `given`.
combined <- function(fits, given) sapply(1:3, function(i) {
  curves <- lapply(fits, survfit, newdata = new[i, ], se.fit = FALSE)
  within <- curves[[1]]$time > given & curves[[1]]$time <= 6
  jumps <- sapply(curves, function(curve) diff(c(0, curve$cumhaz))[within])
  sum(head(cumprod(c(1, 1 - rowSums(jumps))), -1) * jumps[, 1])
})

fields <- c("entry", "weight", "cluster", "strata")
expected <- list()
for (column in c("exact", "tied")) for (used in c(as.list(fields), list(fields[c(1, 4)], fields))) {
  e <- transform(d, time = d[[column]], start = entry * ("entry" %in% used))
  e$w <- if ("weight" %in% used) e$weight else 1
  e$unit <- if ("cluster" %in% used) e$cluster else e$id
  terms <- if ("strata" %in% used) "x + arm + strata(centre)" else "x + arm"
  robust <- any(c("weight", "cluster") %in% used)
  cox <- lapply(1:2, function(cause) {
    formula <- as.formula(paste0("Surv(start, time, status == ", cause, ") ~", terms))
    if (robust) coxph(formula, e, weights = w, cluster = unit, control = control, model = TRUE)
    else coxph(formula, e, control = control, model = TRUE)
  })
  found <- list(
    time = column, fields = I(used), cox = described(cox[[1]]), competing = described(cox[[2]]),
    loglik = cox[[1]]$loglik[2], combined = combined(cox, 0), given = combined(cox, 2)
  )
  if (!robust) found$zph <- cox.zph(cox[[1]])$table[, "chisq"]
  expected[[length(expected) + 1]] <- found
}

# finegray() leaves sampling weights out of its censoring curve, so those are checked by repeating rows.
fine_gray <- list()
delayed <- c(list("entry"), lapply(fields[-1], c, "entry"), list(fields))
for (column in c("exact", "tied")) for (used in c(delayed, if (column == "exact") c(as.list(fields[-1]), list(fields[-1])))) {
  e <- transform(d, time = d[[column]], unit = if ("cluster" %in% used) cluster else id)
  if ("weight" %in% used) e <- e[rep(1:n, 2 * e$weight), ]
  e <- transform(e, id = seq_along(id), start = entry * ("entry" %in% used))
  long <- finegray(Surv(start, time, factor(status)) ~ x + arm + centre + unit, e, id = id)
  terms <- if ("strata" %in% used) "x + arm + strata(centre)" else "x + arm"
  formula <- as.formula(paste("Surv(fgstart, fgstop, fgstatus) ~", terms))
  fit <- coxph(formula, long, weights = fgwt, cluster = unit, ties = "breslow", control = control, model = TRUE)
  fine_gray[[length(fine_gray) + 1]] <- c(list(time = column, fields = I(used)), described(fit))
}
grouped <- lapply(c(exact = "exact", tied = "tied"), function(column) {
  fit <- crr(d[[column]], d$status, d[c("x", "arm")], cengroup = d$arm, gtol = 1e-12, maxiter = 50)
  risks <- predict(fit, as.matrix(new[c("x", "arm")]))
  list(coef = fit$coef, se = sqrt(diag(fit$var)), risks = t(risks[findInterval(times, risks[, 1]), -1]))
})
clustered <- sqrt(diag(vcov(cifregFG(Event(exact, status) ~ x + arm + cluster(cluster), d, cause = 1))))
write_json(
  list(cox = expected, fine_gray = fine_gray, grouped = grouped, clustered = clustered), "designs_expected.json",
  digits = 10, auto_unbox = TRUE
)
