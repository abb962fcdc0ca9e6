"""Whether rows that lack something can be left out without biasing the risks.

They can if they are like the others. A registry that has no end date for those still in care, or no status
for those who were lost, leaves out one kind of outcome, and so moves the risk of all kinds.
"""

import numpy as np
import scipy

from subforest.core.outcome import CENSORED, EVENT, Outcome

FEW = 5  # the fewest rows that are taken for a pattern, and not for strays
SIGNIFICANT = 3.3  # standard errors: p < 0.001


def why_not_left_out(lacking: np.ndarray, outcome: Outcome, one_of_many: bool = False) -> str:
    """Why the marked rows cannot be left out, or nothing. An unknown status is negative, and a time NaN.

    A test that is `one_of_many` needs stronger evidence.
    """
    time, status = outcome.time, outcome.status
    count, known = int(lacking.sum()), status >= 0
    many = count >= FEW and count > 0.05 * len(lacking)
    if known[lacking].all():
        code, p_value = _commonest_excess(status[lacking], status[known])
        if p_value > (0.05 if many and not one_of_many else 0.001):
            return ""
        who = {CENSORED: "are censored", EVENT: "had the event"}.get(code, "had a competing event")
        theirs, others = np.mean(status[lacking] == code), np.mean(status[known & ~lacking] == code)
        return f"{theirs:.0%} of them {who}, against {others:.0%} of the rest"
    # Without their status, nothing can show that they are like the others, so they must be too few to matter.
    if many or (count >= FEW and count > 0.1 * np.sum(status == EVENT)):
        return "they are too many to ignore"
    _, z = rank_sum(time[lacking], time[~lacking])
    return (
        f"their follow-up is {'longer' if z > 0 else 'shorter'} than the rest's"
        if abs(z) > SIGNIFICANT
        else ""
    )


def _commonest_excess(some: np.ndarray, everyone: np.ndarray) -> tuple[int, float]:
    """The status that is most over-represented in `some`, and its binomial p-value times their number."""
    shares = np.bincount(everyone) / len(everyone)
    tails = scipy.special.bdtrc(np.bincount(some, minlength=len(shares)) - 1, len(some), shares)
    return int(tails.argmin()), float(tails.min() * np.count_nonzero(shares))


def rank_sum(some: np.ndarray, others: np.ndarray) -> tuple[float, float]:
    """Mann and Whitney's chance that one of `some` exceeds one of the `others`, and its z against a half."""
    some, others = some[~np.isnan(some)], np.sort(others[~np.isnan(others)])
    if not len(some) or not len(others):
        return 0.5, 0.0
    chance = np.mean(others.searchsorted(some, "left") + others.searchsorted(some, "right")) / 2 / len(others)
    return float(chance), float((chance - 0.5) / np.sqrt((1 / len(some) + 1 / len(others)) / 12))
