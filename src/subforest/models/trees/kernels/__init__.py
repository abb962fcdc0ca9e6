"""The compiled parts of the forest. They allocate nothing: callers pass in every array."""
