"""What all models share: their interface, their explanations and their file."""
