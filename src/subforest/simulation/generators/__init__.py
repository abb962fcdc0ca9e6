"""The built-in generators. `hazards.py` is one; the other files are its parts."""
