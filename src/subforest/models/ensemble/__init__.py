"""The default model: the additive model, blended with trees."""
