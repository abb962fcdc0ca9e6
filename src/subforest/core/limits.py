"""The largest input that the package takes. Anything larger is refused at once."""

MAX_ROWS = 10_000_000
MAX_COLUMNS = 100_000
MAX_CATEGORIES = 1_000  # per column
MAX_CAUSES = 20
MAX_HORIZONS = 100
MAX_CAUSES = 20
MAX_TREES = 100_000
MAX_SPLIT_TIMES = 1024  # the tree builder gives a time 10 bits
MAX_CELLS = 500_000_000  # of a file
MAX_BYTES = 4 * 10**9  # of a text file, workbook or RDS file, once unpacked
