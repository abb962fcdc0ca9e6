"""What all models share: their interface, their file and their registry."""
