"""The largest input that the package takes. Anything larger is refused at once."""

from subforest.core.errors import InputError

MAX_ROWS = 10_000_000
MAX_COLUMNS = 100_000
MAX_CATEGORIES = 1_000  # per column
MAX_CAUSES = 20
MAX_HORIZONS = 100
MAX_TREES = 100_000
MAX_SPLIT_TIMES = 1024  # the tree builder gives a time 10 bits
MAX_CELLS = 500_000_000  # of a file
MAX_BYTES = 4 * 10**9  # of a text file, workbook or RDS file, once unpacked
MAX_TERMS = 2_000  # of a regression
MAX_EQUATION_BYTES = 10**8
MAX_MODELS = 50  # in one validation
MAX_MEASURED = 5_000  # models x horizons x subgroups x causes, in one validation
MAX_COMPARISONS = 100_000  # the same, with each pair of models as one more, x imputed data sets
MAX_FIELDS = 500  # of the calculator's form
MAX_SIMULATED_VALUES = 100_000_000  # subjects times covariates, or times intervals, in one replicate
MAX_STUDY_CELLS = 100_000  # scenarios times methods
MAX_STUDY_VALUES = 50_000_000  # rows of a study's table of replicates
MAX_SUBGROUPS = 200
MAX_CENTRES = 200  # that are left out in turn
MAX_GROUPS = 30  # whose incidence is compared
MAX_INTERVALS = 200  # of the application
MAX_IMPUTATIONS = 1_000
MAX_INCOMPLETE = 200  # columns that are imputed
MAX_IMPUTED_ROWS = 50_000_000  # in a stack of imputed data sets
MAX_REPLICATES = 100_000  # of a bootstrap


def limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"There are {count:,} {what}, but the limit is {most:,}.")
