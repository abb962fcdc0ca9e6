"""What a formula learns from a cohort: centres, quantiles, knots, breaks and polynomials.

Each becomes a number in the term, so that a new patient is treated as those in training were. A knot or a
quantile can be one patient's value, and a mean is an exact sum, so for a file they are learnt again, rounded.
"""

import ast
import copy
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from subforest.core.disclosure import MIN_CATEGORY, roundest, significant
from subforest.core.errors import InputError
from subforest.core.phrases import quoted
from subforest.models.formulas.expressions import MAX_DEGREE, MAX_KNOTS, Values, numbers, truth, whole_number
from subforest.models.formulas.parser import arguments, call, called, parse, variables, written
from subforest.stats.splines import harrell_knots, inner_knots, orthogonal_polynomials

CUT_ARGUMENTS = ("x", "breaks", "labels", "include.lowest", "right", "dig.lab")
_STATISTICS: dict[str, Any] = {
    **{"mean": np.mean, "median": np.median, "min": np.min, "max": np.max},
    "sd": lambda x: x.std(ddof=1),
    "var": lambda x: x.var(ddof=1),
    "IQR": lambda x: np.ptp(np.quantile(x, [0.25, 0.75])),
    "range": lambda x: [x.min(), x.max()],
    "quantile": lambda x, probs=(0, 0.25, 0.5, 0.75, 1): np.quantile(x, probs),
}
ROUNDINGS = (0.25, 0.2, 0.1, 0.05, 0.02, 0.004)  # that are tried for a file, in this order
_INNER = 0.25  # of the rounding of an outer knot, by which any other number may move


class Learner(ast.NodeTransformer):
    """Puts numbers in place of all that depends on other patients.

    They are exact if `rounding` is 0. Otherwise an outer knot may move by that share of the way to the next
    knot, and other numbers by less. The coarsest of the `ROUNDINGS` also ignores far outliers.
    """

    def __init__(self, values: Values, rounding: float = 0.0) -> None:
        self.values, self.rounding = values, rounding

    def learnt(self, tree: ast.expr) -> ast.expr:
        return self.visit(copy.deepcopy(tree))

    def known(self, tree: ast.expr) -> np.ndarray:
        """A learnt term's values, in the subjects who have one."""
        found = np.atleast_1d(self.values.of(tree))
        if not variables(tree) or not np.isfinite(found).any():
            raise InputError(f"The term {quoted(written(tree))} has no value that depends on a patient.")
        return found[np.isfinite(found)]

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = called(node)
        if name == "cut":
            return self.cut(node)[0]
        if name in _STATISTICS:
            values, x = self._statistic(node, trimmed=True)
            return literal(self._rounded(value, x) for value in values)
        self.generic_visit(node)
        return self._scaled(node) if name in ("scale", "center", "centre") else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """A threshold such as the median is always rounded, so that it still divides the same patients."""
        op, sides = node.ops[0], [node.left, *node.comparators]
        for place, side in enumerate(sides):
            if called(side) in _STATISTICS and not isinstance(op, ast.Eq | ast.NotEq):
                (values, x), right = self._statistic(side), isinstance(op, ast.Gt | ast.LtE) == bool(place)
                sides[place] = literal([_threshold(value, x, right) for value in values])
        return self.generic_visit(ast.Compare(sides[0], [op], sides[1:]))

    def cut(self, node: ast.Call) -> tuple[ast.expr, list[str]]:
        """The number of a patient's interval, and the intervals' names. Learnt breaks are always rounded,
        and the outer ones are infinite: R would learn them anew from the patients to be predicted."""
        given = arguments(node, *CUT_ARGUMENTS)
        if "breaks" not in given:
            raise InputError(f"{quoted(written(node))} needs its breaks, as in cut(age, c(0, 60, 75, Inf)).")
        tree, right = self.learnt(given["x"]), truth(given, "right", True)
        x, closed = self.known(tree), truth(given, "include.lowest", False)
        is_learnt = bool(variables(given["breaks"]))
        breaks = np.sort(numbers(Learner(self.values).learnt(given["breaks"])))
        if len(breaks) == 1:
            count = whole_number({"breaks": literal(breaks)}, "breaks", 2, 2, MAX_KNOTS)
            inner, is_learnt = np.linspace(x.min(), x.max(), count + 1)[1:-1], True
            breaks = np.array([-np.inf, *inner, np.inf])
        options = {"include_lowest": ast.Constant(True)} if closed else {}
        options |= {} if right else {"right": ast.Constant(False)}
        outside = np.isnan(self.values.of(call("cut", tree, literal(breaks), **options)))
        if count := np.sum(outside & np.isfinite(self.values.of(tree))):
            raise InputError(
                f"{quoted(written(node))} leaves {count:,} of the values in no interval, and R would drop "
                "those patients: widen the breaks, as with -Inf and Inf, or add include.lowest=TRUE."
            )
        if is_learnt:
            breaks = np.array([-np.inf, *(_threshold(value, x, right) for value in breaks[1:-1]), np.inf])
        ends = [f"{value:.10g}".replace("inf", "Inf") for value in breaks]
        names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
        if closed:
            names[0 if right else -1] = f"[{names[0 if right else -1][1:-1]}]"
        return call("cut", tree, literal(breaks), labels=ast.Constant(False), **options), names

    def parts(self, node: ast.Call) -> list[str]:
        """The terms of a spline or a polynomial."""
        if (kind := called(node)) == "poly":
            return self._polynomial(node)
        source, count = self._restricted(node) if kind == "rcs" else self._bounded(node)
        return [f"{source}[{part}]" for part in range(1, count + 1)]

    def _restricted(self, node: ast.Call) -> tuple[str, int]:
        """The call of rcs with its knots as numbers, and how many parts it has."""
        given = {key: self.learnt(part) for key, part in arguments(node, "x", "knots", "parms").items()}
        size = {"the number of knots": given.get("knots", given.get("parms", ast.Constant(5)))}
        if len(knots := numbers(*size.values())) == 1:
            x = self.known(given["x"])
            knots = harrell_knots(x, whole_number(size, "the number of knots", 5, 3, MAX_KNOTS)).tolist()
            if len(knots) < 3:
                raise InputError(f"{written(node, str)} has under three different knots, as values repeat.")
            knots = self._knots(knots, x)
        return written(call("rcs", given["x"], literal(sorted(knots)))), len(knots) - 1

    def _bounded(self, node: ast.Call) -> tuple[str, int]:
        """As `_restricted`, for ns and bs."""
        natural = called(node) == "ns"
        names = ["x", "df", "knots", *([] if natural else ["degree"]), "intercept", "Boundary.knots"]
        given = {key: self.learnt(part) for key, part in arguments(node, *names).items()}
        x, label = self.known(given["x"]), written(node, str)
        least = 1 if natural else whole_number(given, "degree", 3, 1, MAX_DEGREE)
        outer = sorted(numbers(given["Boundary.knots"])) if "Boundary.knots" in given else [x.min(), x.max()]
        if truth(given, "intercept", False):
            raise InputError(f"Leave the intercept out of {label}: the baseline hazard stands for it.")
        if len(outer) != 2 or not np.any((x >= outer[0]) & (x <= outer[1])):
            raise InputError(f"{label} needs two Boundary.knots, with values between them.")
        if "knots" in given:
            knots = sorted(numbers(given["knots"]))
        else:
            count = whole_number(given, "df", least, least, MAX_KNOTS - 1) - least
            knots = inner_knots(x, count, *outer).tolist()
        if len({*outer, *knots}) < len(knots) + 2:
            raise InputError(
                f"{label} has knots that coincide, as values repeat: ask for fewer, or give them."
            )
        if "knots" not in given:
            knots = self._knots(knots, x, *outer)
        if "Boundary.knots" not in given and self.rounding:
            outer = np.quantile(self._trimmed(x), [0, 1]).tolist()
            # Nearer than half a recorded unit, as 94.2 is to an age of 94, a knot would name the value.
            spans, unit = np.diff([outer[0], *knots, outer[1]])[[0, -1]], np.diff(np.unique(x)).min()
            least_leeway = np.minimum((0.6 + 4 * self.rounding) * unit, 0.2 * spans)
            leeways = np.maximum(self.rounding * spans, least_leeway)
            outer = [_near(end, x, leeway) for end, leeway in zip(outer, leeways, strict=True)]
        settings = {"knots": literal(knots), "Boundary.knots": literal(outer)}
        settings |= {} if natural else {"degree": literal([least])}
        return written(call(called(node), given["x"], **settings)), len(knots) + least

    def _polynomial(self, node: ast.Call) -> list[str]:
        """The terms of poly. Orthogonal ones are written out in powers, so they can be worked out by hand."""
        if any(map(variables, node.args[1:])):
            raise InputError(
                f"{quoted(written(node))} may hold one covariate: write poly(a, 2) * poly(b, 2)."
            )
        given = arguments(node, "x", "degree", "raw")
        tree, degree = self.learnt(given["x"]), whole_number(given, "degree", 1, 1, MAX_DEGREE)
        if truth(given, "raw", False):
            powers = (ast.BinOp(tree, ast.Pow(), ast.Constant(k)) for k in range(2, degree + 1))
            return list(map(written, [tree, *powers]))
        if len(np.unique(x := self._trimmed(self.known(tree)))) <= degree:
            raise InputError(f"{quoted(written(node))} needs more than {degree} different values.")
        step = 10.0 ** np.floor(np.log10(x.std()))
        centre = significant(np.round(x.mean() / step) * step, 12)
        unit = written(ast.BinOp(ast.BinOp(tree, ast.Sub(), literal([centre])), ast.Div(), literal([step])))
        digits, texts = 2 if self.rounding else 15, []  # any digits give the same polynomials, once combined
        for part, row in enumerate(orthogonal_polynomials((x - centre) / step, degree), 1):
            products = (f"{row[k]:.{digits}g} * ({unit})^{k}" for k in range(1, part + 1))
            texts.append(written(parse(" + ".join([f"{row[0]:.{digits}g}", *products]))))
        return texts

    def _scaled(self, node: ast.Call) -> ast.expr:
        given = arguments(node, "x", "center", "scale") if called(node) == "scale" else arguments(node, "x")
        tree = given["x"]
        steps: list[Any] = [
            ("center", ast.Sub(), np.mean),
            ("scale", ast.Div(), lambda x: np.sqrt(x @ x / max(len(x) - 1, 1)) or 1),
        ]
        for key, op, statistic in steps[: 2 if called(node) == "scale" else 1]:
            by: Any = given.get(key, ast.Constant(True))
            if getattr(by, "value", None) is True:
                by = literal([self._rounded(statistic(x := self._trimmed(self.known(tree))), x)])
            if getattr(by, "value", None) is not False:
                tree = ast.BinOp(tree, op, by)
        return tree

    def _statistic(self, node: Any, trimmed: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The values of a call such as median(age), and the patients' values that it summarises."""
        name = called(node)
        if name in ("min", "max") and len(node.args) > 1:
            raise InputError(f"In R, {name} gives one number for all patients: write p{written(node)}.")
        given = arguments(node, "x", *(["probs"] if name == "quantile" else []), "na.rm", "names")
        x, shares = self.known(self.learnt(given["x"])), [numbers(given["probs"])] if "probs" in given else []
        if not all(0 <= share <= 1 for share in np.ravel(shares)):
            raise InputError(f"The shares in {quoted(written(node))} must lie from 0 to 1.")
        x = self._trimmed(x) if trimmed else x
        return np.atleast_1d(_STATISTICS[name](x, *shares)), x

    def _trimmed(self, x: np.ndarray) -> np.ndarray:
        """x, but under the coarsest rounding without a few values far outside the range of the rest."""
        if self.rounding < ROUNDINGS[0] or len(x) < 2 * MIN_CATEGORY:
            return x
        low, high = np.sort(x)[[MIN_CATEGORY - 1, -MIN_CATEGORY]]
        return x[(x >= low - (high - low)) & (x <= high + (high - low))] if low < high else x

    def _rounded(self, value: float, x: np.ndarray) -> float:
        """Round a statistic of x. If x is positive, it stays so, since a term may divide by it."""
        scale = min(x.std(), value) if x.min() >= 0 else x.std()
        return _near(value, x, _INNER * self.rounding * scale)

    def _knots(
        self, knots: list[float], x: np.ndarray, low: float = -np.inf, high: float = np.inf
    ) -> list[float]:
        """Round inner knots, so that they stay apart and between `low` and `high`."""
        spans = np.diff([low, *knots, high])
        leeways = _INNER * self.rounding * np.minimum(spans[:-1], spans[1:])
        return [_near(knot, x, leeway) for knot, leeway in zip(knots, leeways, strict=True)]


def literal(values: Iterable[float]) -> ast.expr:
    """The tree of one number, or of c(...)."""
    parts = [ast.Constant(int(v) if v.is_integer() and abs(v) < 1e15 else v) for v in map(float, values)]
    return parts[0] if len(parts) == 1 else call("c", *parts)


def _threshold(value: float, x: np.ndarray, right: bool) -> float:
    """A round number that divides x as the value does, and is no rare value of it. With `right`, a patient at
    the value goes with those below."""
    if not right:
        return -_threshold(-value, -x, True)
    below, above = x[x <= value], x[x > value]
    if not len(below) or not len(above):
        return np.inf if len(below) else -np.inf
    low, high = below.max(), above.min()
    return roundest(low if np.sum(x == low) >= MIN_CATEGORY else low + (high - low) / 10, high)


def _near(value: float, x: np.ndarray, leeway: float) -> float:
    """Another number, a round one within `leeway` on either side; unless many patients have the value."""
    if leeway <= 0 or np.sum(x == value) >= MIN_CATEGORY:
        return value
    sides = [side * roundest(side * value + leeway / 50, side * value + leeway) + 0.0 for side in (1, -1)]
    return min(sides, key=lambda other: abs(other - value))
