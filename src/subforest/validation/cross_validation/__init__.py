"""Validation within the cohort that a model is fitted to: by folds, or by centres."""
