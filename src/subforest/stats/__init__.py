"""Statistics that the forest, the study and the validation share."""
