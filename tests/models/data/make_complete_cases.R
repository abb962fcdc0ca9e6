# Makes complete_cases_expected.csv: coxph drops the rows of three_causes.csv that lack a covariate of the model.
# Run it in this folder: Rscript make_complete_cases.R
library(survival)
d <- read.csv("three_causes.csv")
row <- seq_len(nrow(d)) - 1
d$x[row %% 4 == 0] <- NA
d$z[row %% 7 == 0] <- NA
d$group[row %% 3 == 0] <- NA  # not in the model, so it costs no row
fit <- coxph(Surv(tied, status == 1) ~ x + I(x^2) + z, d)
write.csv(data.frame(coef = coef(fit), se = sqrt(diag(vcov(fit))), n = fit$n), "complete_cases_expected.csv", row.names = FALSE)
