"""Each file format, read into a `Table`."""
