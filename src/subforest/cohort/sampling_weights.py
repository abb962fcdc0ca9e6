"""Tells a sampling weight from the weight of a body, in whatever unit, by its name and its values."""

import re
from typing import Literal

import numpy as np

from subforest.cohort.column_names import words
from subforest.cohort.incomplete_rows import FEW
from subforest.cohort.screening_sample import Sample, correlation
from subforest.core.outcome import CENSORED, EVENT, Outcome

Kind = Literal["sampling", "chance", "body", "either", ""]

# These two are matched against a name's words run together.
_WEIGHT = "(weights?|wgh?ts?|wts?)"
_SAMPLING = re.compile(
    rf"(sampl?(ing)?|survey|svy|design|case|cohort|cc|ncc|prob\w*|ip[a-z]?|stab\w*|incl\w*|select\w*|freq\w*"
    rf"|analy\w*|rak\w*|strat\w*|calib\w*|pop\w*|^[pf]){_WEIGHT}|{_WEIGHT}(sampl?|survey|svy|design|cc|ip|mec|int\d)"
    r"|^(w|s|stab\w*)?ip[cts]?w(ts?|eights?)?\d*$|^inv\w*prob"
)
_CHANCE = re.compile(r"(samp|incl|select)\w*(prob|frac)|^(p|pi|prob\w*?)(of)?(samp|incl|select)")
_EITHER = re.compile(r"weight(?!ed)|wgh?t|wts?\d*\b|\bwt|^[sp]?w ?\d*$|gewicht|poids|\bpeso|\bvikt")
_BODY = re.compile(
    r"\b(kgs?|kilo\w*|lbs?|pounds?|g|gr|grams?|mg|oz|ounces?|st|stones?)\b|(kg|lbs?)$|body|birth|\bb ?wg?t"
    r"|loss|gain|change|diff|\bdry|ideal|lean|over|under|height|tumou?r|molec|\bz\b|centile"
)
_SIZE = re.compile(r"\b(age|height|ht|length|bmi|bsa|gest\w*|waist)")


def kind_of_name(name: str) -> Kind:
    """What the name says: that it is a weight of sampling, a chance of that, a body's weight, or either."""
    text = words(name)
    together = text.replace(" ", "")
    if _SAMPLING.search(together):
        return "body" if _BODY.search(text) else "sampling"
    if _EITHER.search(text):
        return "body" if _BODY.search(text) else "either"
    return "chance" if _CHANCE.search(together) else ""


def could_be(kind: Kind, values: np.ndarray, outcome: Outcome, sample: Sample, name: str) -> bool:
    """Whether the values are those of sampling. The less the name says, the more the values must."""
    positive = values[values > 0]
    if np.mean(values < 0) > 0.02 or len(positive) < 2 * FEW or np.nanmin(values) == positive.max():
        return False
    if kind in ("sampling", "chance"):
        return kind == "sampling" or bool(positive.max() <= 1 and positive.min() < 1)
    levels = np.unique(positive)
    are_codes = not np.any(levels % 1) and np.all(np.diff(levels[:3]) == 1)
    if _is_least_in_cases(values, outcome):
        return bool(
            kind or np.any(levels % 1) or (len(levels) == 2 and not are_codes and levels[1] % 90 != 9)
        )
    if not kind or len(levels) < 2 or _goes_with_size(sample, name):
        return False
    if len(levels) <= min(12, len(positive) / 10):  # one for each stratum, or else classes of body weight
        evenly = len(levels) > 2 and np.allclose(np.diff(levels, 2), 0)
        uneven = levels[0] <= 1 or levels[-1] >= 3 * levels[0] or _are_computed(levels)
        return bool(uneven and not are_codes and not evenly)
    return _is_spread_like_weights(positive)


def _is_least_in_cases(values: np.ndarray, outcome: Outcome) -> bool:
    """Whether the cases share the least value, as when all of them were sampled and only some others."""
    least = values[values > 0].min()
    cases, others = (values[(outcome.status == code) & (values > 0)] for code in (EVENT, CENSORED))
    enough = min(len(cases), len(others)) >= FEW
    return bool(enough and np.mean(cases == least) >= 0.95 and np.mean(others > least) >= 0.5)


def _is_spread_like_weights(values: np.ndarray) -> bool:
    """Adults' weights vary by a fifth or so, and a scale shows few digits. Inverse probabilities pile up
    above 1, rescaled ones have a mean of 1, and a survey's vary severalfold."""
    spread, mean, median = np.log(values).std(), values.mean(), np.median(values)
    skewed = np.mean((values - mean) ** 3) > values.std() ** 3
    if skewed and (abs(mean - 1) < 0.1 or (1 <= values.min() <= 1.2 and median < 10)):
        return True
    if _are_computed(values):
        return bool(spread > (0.28 if median < 10 else 0.45) or abs(mean - 1) < 0.02)
    in_grams = np.mean(values % 5 == 0) > 0.8
    return bool(spread > 0.5 and np.quantile(values, 0.99) > 450 and not in_grams)


def _are_computed(values: np.ndarray) -> bool:
    """Whether most have over five significant digits."""
    scaled = values * 10.0 ** (4 - np.floor(np.log10(values)))
    return bool(np.mean(np.abs(scaled - scaled.round()) > 0.01) > 0.4)


def _goes_with_size(sample: Sample, name: str) -> bool:
    """Whether it rises with age or height as closely as children's weights do, which vary as a survey's."""
    if name not in sample.names:
        return False
    sizes = (other for other in sample.names if other != name and _SIZE.search(words(other)))
    return any(correlation(sample.column(name), sample.column(other))[0] > 0.7 for other in sizes)
