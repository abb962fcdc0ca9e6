"""The reports and figures of risks that are updated at visits."""
