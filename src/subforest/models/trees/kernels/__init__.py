"""The compiled parts of the forest. Callers pass in the arrays that they work in."""
