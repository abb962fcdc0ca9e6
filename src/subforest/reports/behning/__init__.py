"""The figures, tables and pages that are particular to Behning et al. (2024)."""
