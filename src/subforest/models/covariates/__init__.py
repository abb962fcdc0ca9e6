"""What a model knows of its covariates, and how it checks those of new patients."""
