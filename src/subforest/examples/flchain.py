"""The serum free light chain cohort of Dispenzieri et al. (2012), which scikit-survival distributes."""

import numpy as np
import pandas as pd

from subforest.core.errors import InputError


def flchain() -> pd.DataFrame:
    """7,874 subjects, with `futime` in days and an `outcome` of circulatory death, other death or alive.

    `chapter`, the cause of death, is what `outcome` is made from. It is no covariate.

    >>> flchain()["outcome"].value_counts().to_dict()
    {'alive': 5705, 'other death': 1424, 'circulatory death': 745}
    """
    try:
        from sksurv.datasets import load_flchain
    except ImportError as error:
        raise InputError(
            "The flchain example comes with scikit-survival, which is not installed: "
            "run `pip install scikit-survival`, or use the kidney example."
        ) from error
    table, follow_up = load_flchain()
    death = np.where(table["chapter"] == "Circulatory", "circulatory death", "other death")
    table = table.astype({"age": int, "flc.grp": int, "sample.yr": int})
    table.insert(0, "outcome", np.where(follow_up["death"], death, "alive"))
    table.insert(0, "futime", follow_up["futime"].astype(int))
    return table
