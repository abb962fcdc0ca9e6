"""The additive model: each cause's log hazard as a sum of the terms that the data support."""
