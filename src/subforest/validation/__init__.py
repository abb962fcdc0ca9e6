"""External validation of predicted risks when events compete (Ramspek et al., Int J Epidemiol 2021)."""
