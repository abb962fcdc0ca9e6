# What R makes of many formulas, on the synthetic patients of formulas.csv; and the knots of rms::rcs.
# Run it in this folder: Rscript make_language.R
suppressMessages({library(survival); library(splines); library(rms)})
d <- read.csv("formulas.csv")
d <- transform(d, dm = seq_along(age) %% 3 == 0, dose = c(0.5, 1, 2)[stage],
               packs = round(acr) * (seq_along(age) %% 5 > 1), year = 1995 + seq_along(age) %% 23)
d$grade <- factor(d$ward, c("c", "a", "b"))
new <- transform(d[1:6, ], age = c(21, 50, 60, 71.5, 80, 99), acr = acr * 1.1)

formulas <- c(
  "dm + dm:acr", "I(age > 60):log(acr)", "(age > 60) * sex", "dm * sex", "dm:sex", "sex:ward", "age + I(!dm)",
  "sex / age", "(sex + dm) / age", "age %in% ward", "(age + sex + ward)^2 - sex:ward", "age * sex * dm - 1",
  "0 + ward + age", "age:sex + sex", "age:ward + age:sex", "factor(dose)", "dose + factor(dose):age", "grade",
  "factor(ward, levels = c('b', 'c', 'a'))", "factor(stage, labels = c('I', 'II', 'III'))", "factor(dm)",
  "relevel(factor(dose), ref = 2)", "relevel(factor(ward), 'c')",
  "as.numeric(grade)", "factor(pmin(nodes, 2))",
  "sex + poly(age, 2)", "poly(age, 3, raw = TRUE)", "poly(year, 3) * sex", "poly(log(acr), degree = 4)",
  "bs(age)", "bs(age, df = 5)", "bs(age, knots = c(55, 70), degree = 1)", "ns(age)", "splines::ns(age, df = 4)",
  "rcs(age)", "rcs(packs, 3)", "rcs(packs, 5)",
  "cut(age, c(0, 60, 75, Inf))", "cut(age, c(0, 60, 120), right = FALSE) * sex",
  "cut(age, c(-Inf, 60, Inf), labels = c('young', 'old'))", "cut(age, 0:2 * 60, labels = FALSE)",
  "ifelse(age > 60, age - 60, 0)", "match(ward, c('c', 'a', 'b'))",
  "ifelse(packs > 0, log(packs), 0)", "I(ward %in% c('a', 'c'))", "I(nodes %in% 1:2)", "I(dm == TRUE)",
  "I(dm == T & sex != 'male' | age > 80)", "I(!nodes == 1)", "I(-dose^2)", "I(2^dose^2)", "I(2^-dose * 3)",
  "I(2 * nodes %% 3)", "I(-age %/% 10)", "round(acr / 20, 1) + floor(age / 10) + ceiling(dose)",
  "log(acr, 2) + log(age, base = 10)", "pmax(age - 80, 0) + age", "as.numeric(age > 60):sex",
  "scale(age) + scale(acr, scale = FALSE)", "age + offset(log(dose))",
  # R learns these anew from the patients to be predicted, so they are compared on those in training.
  "cut(age, 3)", "cut(acr, quantile(acr, 0:3 / 3), include.lowest = TRUE)", "I(acr > median(acr))",
  "I((age - mean(age)) / sd(age)) * sex")
fits <- lapply(formulas, function(formula) {
  fit <- coxph(as.formula(paste("Surv(exact, status == 1) ~", formula)), d, control = coxph.control(eps = 1e-11))
  trained <- grepl("cut\\(age, 3|quantile|median|mean|pmin|labels = c\\('I'", formula)
  lp <- if (trained) fit$linear.predictors[1:6] else suppressWarnings(predict(fit, new))
  list(formula = formula, names = I(names(coef(fit))), coef = I(unname(coef(fit))), trained = trained,
       lp = unname(lp - lp[1]))
})

set.seed(1)
samples <- list(rnorm(30), pmax(rnorm(120), 0), pmin(pmax(rnorm(150), -1), 1), rpois(90, 4), rep(1:6, 5))
knots <- unlist(lapply(samples, function(x) lapply(3:5, function(count) {
  x <- round(x, 2)
  list(x = x, count = count, knots = suppressWarnings(attr(rcs(x, count), "parms")))
})), recursive = FALSE)
jsonlite::write_json(list(fits = fits, knots = knots), "language_expected.json", digits = I(11),
                     auto_unbox = TRUE, na = "null")
