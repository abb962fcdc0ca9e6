"""Reading a cohort: from a registry's export to times, statuses and covariates."""
