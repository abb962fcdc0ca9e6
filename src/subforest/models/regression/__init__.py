"""The three regressions, and the equations that they can be written as."""
