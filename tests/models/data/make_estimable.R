# Synthetic patients, and R's fits where a term is aliased, infinite, an offset or nearly collinear.
# Run it in this folder: Rscript make_estimable.R
library(survival)
set.seed(7)
n <- 300
d <- data.frame(age = round(runif(n, 40, 85)), dm = rbinom(n, 1, 0.3), site = sample(4, n, TRUE),
                dose = round(rlnorm(n, 0, 0.5), 2), year = sample(1995:2020, n, TRUE))
d$grade <- sample(c("b", "c", "d"), n, TRUE, c(0.5, 0.42, 0.08))
waits <- cbind(rexp(n, 0.1), rexp(n, 0.1 * d$dose * exp(0.04 * (d$age - 60) + d$dm) * (d$grade != "d") + 1e-12), rexp(n, 0.08))
d$time <- round(apply(waits, 1, min), 5)
d$status <- apply(waits, 1, which.min) - 1
d$dm_label <- c("no", "yes")[d$dm + 1]
d$region <- c("north", "north", "south", "south")[d$site]
d$site <- paste0("s", d$site)
d$first <- sub("d", "a", d$grade) # the reference level has no events
write.csv(d, "estimable.csv", row.names = FALSE)

formulas <- c("age + dm + dm_label", "age + region + site", "age + grade", "age + first", "age * grade",
              "age + dm + offset(log(dose))", "dm + year + I(year^2) + I(year^3)")
found <- lapply(formulas, function(formula) {
  fit <- suppressWarnings(coxph(as.formula(paste("Surv(time, status == 1) ~", formula)), d,
                                control = coxph.control(eps = 1e-11, toler.chol = 1e-12, iter.max = 50)))
  curve <- summary(survfit(fit, d[d$grade != "d", ][1:5, ], conf.type = "log-log"), times = 4)
  list(formula = formula, coef = unname(coef(fit)), se = sqrt(diag(fit$var)), loglik = fit$loglik[2],
       risk = 1 - c(curve$surv), lower = 1 - c(curve$upper), upper = 1 - c(curve$lower),
       zph = if (grepl("offset", formula)) unname(cox.zph(fit)$table[, "chisq"]))
})
jsonlite::write_json(found, "estimable_expected.json", digits = 10, auto_unbox = TRUE, na = "null", null = "null")
