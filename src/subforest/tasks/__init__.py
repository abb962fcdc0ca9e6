"""What the commands and the rules do: each task takes a spec, and returns results for a report."""
