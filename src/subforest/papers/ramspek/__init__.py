"""Ramspek et al. (2021): the Kidney Failure Risk Equation, which that paper validates."""
