"""The simulation study of Behning et al. (2024). What the fitting jobs import needs only numpy and numba."""
