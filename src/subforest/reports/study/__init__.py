"""The report of any simulation study."""
