"""What every other part stands on: outcomes, notes, errors, options, limits, files and compilation."""
