"""The statistics that the models, the studies and the validation share."""
