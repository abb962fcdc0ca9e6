"""The models, which share one interface, one schema and one file format."""
