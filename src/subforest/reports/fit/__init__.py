"""The report of `subforest fit`."""
