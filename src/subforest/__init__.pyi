from .cohort.reader import read_cohort as read_cohort
from .core.errors import InputError as InputError
from .core.notes import NoteWarning as NoteWarning
from .models.forest.estimator import SubdistributionForest as SubdistributionForest
from .models.regression import Cox as Cox
from .models.regression import FineGray as FineGray
from .papers.ramspek.kfre import kfre as kfre
from .validation.result import validate as validate
