"""The simulation study of Behning et al. (2024)."""
