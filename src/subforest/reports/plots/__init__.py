"""Figures. Each is a function from tables to a matplotlib figure; `style` saves it."""
