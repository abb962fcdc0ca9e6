"""Statistics for hazards that are constant within intervals of time, as the ensemble's are."""
