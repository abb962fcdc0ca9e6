"""Dynamic prediction by landmarking: any model, fitted to what was known of patients at several times."""
