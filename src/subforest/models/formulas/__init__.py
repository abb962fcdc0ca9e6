"""From a formula in R's language to a design matrix."""
