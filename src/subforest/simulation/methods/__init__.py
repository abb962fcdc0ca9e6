"""The built-in methods. Each module has the functions that a user's file would have."""
