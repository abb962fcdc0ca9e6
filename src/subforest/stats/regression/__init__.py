"""Proportional hazards regression: its likelihood, its maximum, its tests and its risks."""
