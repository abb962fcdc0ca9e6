"""The base class of every model. A new one supplies `_fit`, `_risks`, `_state` and `_restore`."""

from subforest.models.base.explaining import Explainer
from subforest.models.base.storing import Storable


class RiskModel(Explainer, Storable):
    """A model of absolute risk, in scikit-learn's conventions.

    X is a table of pandas, polars or Arrow, whose columns are matched by name, an array, or a dict for one
    patient. y has the columns time and status: 0 for censored, 1 for the event of interest, and a higher code
    for each competing cause. After `fit` there are `causes_`, `time_unit_`, `last_time_` and `schema_`.

    The examples of all models and their methods use these synthetic patients:

    >>> from subforest.examples.small import small_cohort
    >>> X, y = small_cohort()
    >>> model = CauseSpecificCox().fit(X, y)
    >>> model.causes_, model.n_features_in_
    ([1, 2], 3)
    """
