"""Each file format, read into columns of cells."""
