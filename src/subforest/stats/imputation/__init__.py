"""Multiple imputation of covariates that is compatible with a model of the outcome."""
