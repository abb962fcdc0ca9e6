"""What a model's risks depend on. These take a function that predicts, so they serve every model."""
