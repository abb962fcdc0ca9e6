"""What a formula learns from a cohort: centres, quantiles, knots, breaks and polynomials.

Each becomes a number in the term, so that a new patient is treated as those in training were. A knot or a
quantile can be one patient's value, so each is also learnt in a rounded form, for sharing.
"""

import ast
import copy
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_CATEGORY, roundest, shared_values
from subforest.core.errors import InputError
from subforest.core.phrases import quoted
from subforest.models.formulas.expressions import MAX_DEGREE, MAX_KNOTS, Values, numbers, truth, whole_number
from subforest.models.formulas.parser import arguments, call, called, parse, variables, written
from subforest.stats.splines import harrell_knots, inner_knots, orthogonal_polynomials

_MOMENTS: dict[str, Any] = {
    "mean": np.mean,
    "sd": lambda x: x.std(ddof=1),
    "var": lambda x: x.var(ddof=1),
    "IQR": lambda x: np.ptp(np.quantile(x, [0.25, 0.75])),
}
_SHARES = {
    "min": [0.0],
    "median": [0.5],
    "max": [1.0],
    "range": [0.0, 1.0],
    "quantile": [0, 0.25, 0.5, 0.75, 1],
}


class Rounding(NamedTuple):
    """How far knots may move when they are shared, as shares of the way to the nearest other."""

    outer: float
    inner: float | None  # None for the rule of `shared_values`
    close: float  # it is taken if no risk moves by as much as this


ROUNDINGS = [
    Rounding(0.2, None, 0.0005),
    Rounding(0.1, 0.03, 0.0005),
    Rounding(0.05, 0.01, 0.0015),
    Rounding(0.02, 0.003, 1.0),
]


class Learner(ast.NodeTransformer):
    """Puts numbers in place of all that depends on other patients. They are exact without a `rounding`."""

    def __init__(self, values: Values, rounding: Rounding | None = None) -> None:
        self.values, self.rounding = values, rounding
        self.would_round = False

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
        if name in _SHARES:
            quantiles, x = self._quantiles(node)
            rounded = self._rounded(quantiles, x)
            if self.rounding and self.rounding.inner and name in ("median", "quantile"):
                room = self.rounding.inner * x.std()
                rounded = np.array(
                    [
                        _near(q, x, room) if x.min() < q < x.max() else r
                        for q, r in zip(quantiles, rounded, strict=True)
                    ]
                )
            return listed(rounded)
        self.generic_visit(node)
        if name in _MOMENTS:
            return listed([_MOMENTS[name](self.known(arguments(node, "x", "na.rm")["x"]))])
        return self._scaled(node) if name in ("scale", "center", "centre") else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """A threshold at a quantile is rounded so that it still parts the same patients."""
        op, sides = node.ops[0], [node.left, *node.comparators]
        for place, side in enumerate(sides):
            if called(side) in _SHARES and not isinstance(op, ast.Eq | ast.NotEq):
                (quantiles, x), right = self._quantiles(side), isinstance(op, ast.Gt | ast.LtE) == bool(place)
                sides[place] = listed([_parting(value, x, right) for value in quantiles])
        return self.generic_visit(ast.Compare(sides[0], [op], sides[1:]))

    def cut(self, node: ast.Call) -> tuple[ast.expr, list[str]]:
        """The number of a patient's interval, and the intervals' names. Learnt breaks are always rounded,
        and the outer ones are infinite: R would learn them anew from the patients to be predicted."""
        given = arguments(node, "x", "breaks", "labels", "include.lowest", "right", "dig.lab")
        if "breaks" not in given:
            raise InputError(f"{quoted(written(node))} needs its breaks, as in cut(age, c(0, 60, 75, Inf)).")
        tree, right = self.learnt(given["x"]), truth(given, "right", True)
        x, closed = self.known(tree), truth(given, "include.lowest", False)
        is_learnt = bool(variables(given["breaks"]))
        breaks = np.sort(numbers(_Exact(self.values).learnt(given["breaks"])))
        if len(breaks) == 1:
            count = whole_number({"breaks": listed(breaks)}, "breaks", 2, 2, MAX_KNOTS)
            breaks, is_learnt = (
                np.array([-np.inf, *np.linspace(x.min(), x.max(), count + 1)[1:-1], np.inf]),
                True,
            )
        options = {"include_lowest": ast.Constant(True)} if closed else {}
        options |= {} if right else {"right": ast.Constant(False)}
        outside = np.isnan(self.values.of(call("cut", tree, listed(breaks, 17), **options)))
        if count := np.sum(outside & np.isfinite(self.values.of(tree))):
            raise InputError(
                f"{quoted(written(node))} leaves {count:,} of the values in no interval, and R would drop "
                "those patients: widen the breaks, as with -Inf and Inf, or add include.lowest=TRUE."
            )
        if is_learnt:
            breaks = np.array([-np.inf, *(_parting(value, x, right) for value in breaks[1:-1]), np.inf])
        ends = [f"{value:.10g}".replace("inf", "Inf") for value in breaks]
        names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
        if closed:
            names[0 if right else -1] = f"[{names[0 if right else -1][1:-1]}]"
        return call("cut", tree, listed(breaks, 17), labels=ast.Constant(False), **options), names

    def parts(self, node: ast.Call) -> list[str]:
        """The terms of a spline or a polynomial."""
        kind = called(node)
        if kind in ("poly", "pol"):
            return self._polynomial(node)
        if kind == "lsp":
            given = {key: self.learnt(part) for key, part in arguments(node, "x", "parms").items()}
            hinges = (
                ast.BinOp(given["x"], ast.Sub(), listed([k])) for k in numbers(given.get("parms", node))
            )
            return [written(given["x"]), *(f"pmax({written(hinge)}, 0)" for hinge in hinges)]
        source, count = self._restricted(node) if kind == "rcs" else self._bounded(node)
        return [f"{source}[{part}]" for part in range(1, count + 1)]

    def _restricted(self, node: ast.Call) -> tuple[str, int]:
        given = {key: self.learnt(part) for key, part in arguments(node, "x", "knots", "parms").items()}
        size = {"the number of knots": given.get("knots", given.get("parms", ast.Constant(5)))}
        if len(knots := numbers(*size.values())) == 1:
            x = self.known(given["x"])
            knots = harrell_knots(x, whole_number(size, "the number of knots", 5, 3, MAX_KNOTS)).tolist()
            if len(knots) < 3:
                raise InputError(f"{written(node, str)} has under three different knots, as values repeat.")
            knots = self._knots(knots, x)
        return f"rcs({written(given['x'])}, {_listed(knots)})", len(knots) - 1

    def _bounded(self, node: ast.Call) -> tuple[str, int]:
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
            knots = inner_knots(
                x, whole_number(given, "df", least, least, MAX_KNOTS - 1) - least, *outer
            ).tolist()
        if len({*outer, *knots}) < len(knots) + 2:
            raise InputError(
                f"{label} has knots that coincide, as values repeat: ask for fewer, or give them."
            )
        if "knots" not in given:
            knots = self._knots(knots, x, *outer)
        if "Boundary.knots" not in given:
            self.would_round, every = True, [outer[0], *knots, outer[1]]
            if self.rounding:
                # Nearer than a recorded unit, as 94.2 is to an age of 94, a knot would name the value.
                gaps, unit = np.diff(every)[[0, -1]], np.diff(np.unique(x)).min()
                rooms = np.maximum(self.rounding.outer * gaps, np.minimum(1.5 * unit, 0.2 * gaps))
                outer = [_near(end, x, room) for end, room in zip(outer, rooms, strict=True)]
        degree = "" if natural else f", degree={least}"
        settings = f"knots={_listed(knots)}, Boundary.knots={_listed(outer)}{degree}"
        return f"{called(node)}({written(given['x'])}, {settings})", len(knots) + least

    def _polynomial(self, node: ast.Call) -> list[str]:
        """An orthogonal one is written out in powers of the standardised value, to be worked out by hand."""
        given = arguments(node, "x", "degree", "raw")
        if "degree" in given and variables(given["degree"]):
            raise InputError(
                f"{quoted(written(node))} may hold one covariate: write poly(a, 2) * poly(b, 2)."
            )
        tree, is_rms = self.learnt(given["x"]), called(node) == "pol"
        degree = whole_number(given, "degree", 2 if is_rms else 1, 1, MAX_DEGREE)
        if is_rms or truth(given, "raw", False):
            return [
                written(tree),
                *(written(ast.BinOp(tree, ast.Pow(), ast.Constant(k))) for k in range(2, degree + 1)),
            ]
        if len(np.unique(x := self.known(tree))) <= degree:
            raise InputError(f"{quoted(written(node))} needs more than {degree} different values.")
        step = 10.0 ** np.floor(np.log10(x.std()))
        centre = float(f"{np.round(x.mean() / step) * step:.12g}")
        unit = written(ast.BinOp(ast.BinOp(tree, ast.Sub(), listed([centre])), ast.Div(), listed([step])))
        return [
            written(
                parse(
                    " + ".join(
                        [f"{row[0]:.15g}", *(f"{row[k]:.15g} * ({unit})^{k}" for k in range(1, part + 1))]
                    )
                )
            )
            for part, row in enumerate(orthogonal_polynomials((x - centre) / step, degree), 1)
        ]

    def _scaled(self, node: ast.Call) -> ast.expr:
        given = arguments(node, "x", "center", "scale") if called(node) == "scale" else arguments(node, "x")
        tree = given["x"]
        steps: list[Any] = [
            ("center", ast.Sub(), np.mean),
            ("scale", ast.Div(), lambda x: np.sqrt(x @ x / max(len(x) - 1, 1)) or 1),
        ]
        for key, op, statistic in steps[: 2 if called(node) == "scale" else 1]:
            by: Any = given.get(key, ast.Constant(True))
            if getattr(by, "value", None) is not False:
                is_learnt = getattr(by, "value", None) is True
                tree = ast.BinOp(tree, op, listed([statistic(self.known(tree))]) if is_learnt else by)
        return tree

    def _quantiles(self, node: Any) -> tuple[np.ndarray, np.ndarray]:
        """Those that a call asks for, and the values of which they are."""
        name = called(node)
        if name in ("min", "max") and len(node.args) > 1:
            raise InputError(f"In R, {name} gives one number for all patients: write p{written(node)}.")
        given = arguments(node, "x", *(["probs"] if name == "quantile" else []), "na.rm", "names")
        x, shares = (
            self.known(self.learnt(given["x"])),
            numbers(given["probs"]) if "probs" in given else _SHARES[name],
        )
        if not all(0 <= share <= 1 for share in shares):
            raise InputError(f"The shares in {quoted(written(node))} must lie from 0 to 1.")
        return np.quantile(x, shares), x

    def _rounded(self, values: Any, x: np.ndarray) -> np.ndarray:
        self.would_round = True
        return shared_values(values, x) if self.rounding and len(x) >= MIN_CATEGORY else np.asarray(values)

    def _knots(
        self, knots: list[float], x: np.ndarray, low: float = -np.inf, high: float = np.inf
    ) -> list[float]:
        """Inner knots, which stay apart and between `low` and `high`."""
        rounded = self._rounded(knots, x).tolist()
        if (
            not self.rounding
            or not knots
            or (not self.rounding.inner and all(np.diff([low, *rounded, high]) > 0))
        ):
            return rounded
        gaps = np.diff([low, *knots, high])
        rooms = (self.rounding.inner or self.rounding.outer) * np.minimum(gaps[:-1], gaps[1:])
        return [
            k if k == r and k not in x else _near(k, x, room)
            for k, r, room in zip(knots, rounded, rooms, strict=True)
        ]


class _Exact(Learner):
    """For breaks, which must not miss the value that they lie at."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        return listed(self._quantiles(node)[0], 17) if called(node) in _SHARES else super().visit_Call(node)


def listed(values: Iterable[float], digits: int = 12) -> ast.expr:
    """The tree of one number, or of c(...)."""
    found = [float(f"{value:.{digits}g}") for value in values]
    parts = [
        ast.Constant(int(value) if value.is_integer() and abs(value) < 1e15 else value) for value in found
    ]
    return parts[0] if len(parts) == 1 else call("c", *parts)


def _listed(knots: Iterable[float]) -> str:
    return f"c({', '.join(f'{knot:.12g}' for knot in sorted(knots))})"


def _parting(value: float, x: np.ndarray, right: bool) -> float:
    """A round number that parts x as the value does, and is no rare value of it. With `right`, a patient at
    the value goes with those below."""
    if not right:
        return -_parting(-value, -x, True)
    below, above = x[x <= value], x[x > value]
    if not len(below) or not len(above):
        return np.inf if len(below) else -np.inf
    low, high = below.max(), above.min()
    return roundest(low if np.sum(x == low) >= MIN_CATEGORY else low + (high - low) / 10, high)


def _near(value: float, x: np.ndarray, room: float) -> float:
    """Another number, a round one within `room` on either side; unless many patients have the value."""
    if np.sum(x == value) >= MIN_CATEGORY:
        return value
    sides = [side * roundest(side * value + room / 50, side * value + room) + 0.0 for side in (1, -1)]
    return min(sides, key=lambda other: abs(other - value))
