"""A fitted additive model: its hazard ratios, its risks, and their standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from subforest.core.errors import require
from subforest.core.threads import Workers
from subforest.explain.walk import Walk
from subforest.models.additive.basis import FACTORS, KNOTS, WIDTH, Curves, Places
from subforest.models.additive.high_dimensional import level_codes
from subforest.models.additive.incremental_sums import TermsByColumn
from subforest.models.base.conditional import Span
from subforest.stats.piecewise.risks import log_log_error, risk_gradient
from subforest.stats.piecewise.timeline import Timeline, hazard_ratios

_CELLS = 2**17  # worked on at once


class Effects(NamedTuple):
    """One cause's log hazard ratio. The first `n_steady` terms are constant in time. The others vary with
    it: they are multiplied by the period's lateness, which is its standardised time."""

    terms: np.ndarray  # (terms, FACTORS)
    n_steady: int
    coef: np.ndarray  # (terms,)
    draws: np.ndarray  # (terms, draws): posterior draws, less the posterior mean
    offsets: np.ndarray  # (periods, draws): the mean of each draw's effect, which the baseline absorbs
    levels: np.ndarray  # (2, levels): the log ratio and its variance, for the large categories end to end

    def drawn(self, values: np.ndarray) -> np.ndarray:
        """Each draw's constant and varying sums (2, draws, subjects), from the terms (terms, subjects)."""
        sides = slice(self.n_steady), slice(self.n_steady, None)
        return np.array([self.draws[side].T @ values[side] for side in sides])


@dataclass(frozen=True)
class Additive:
    timeline: Timeline
    columns: np.ndarray  # the covariates that have curves
    knots: np.ndarray
    curves: Curves
    large: np.ndarray  # (categories, 2): the column and the number of levels of those too large for a curve
    effects: list[Effects]
    baselines: np.ndarray  # (causes, intervals)
    events: np.ndarray  # (causes, intervals): their effective number, under weights or repeated rows
    findings: list[list[Any]]  # for each effect that matters: its cause, columns, form and spread
    baseline_covariance: np.ndarray | None = None  # of the flat log baselines, under weights or clusters

    def by_period(self, parts: np.ndarray) -> np.ndarray:
        """The log hazard ratios (causes, periods, subjects) that these `parts` make."""
        return parts[:, :1] + self.timeline.lateness[:, None] * parts[:, 1:]

    def parts(self, x: np.ndarray) -> np.ndarray:
        """Each cause's sums of time-constant and of time-varying terms: (causes, 2, subjects)."""
        curves, terms, coef, starts = self._merged
        sums = curves.sums(terms, coef, starts, Places.of(x, self.columns, self.knots))
        if len(self.large):
            sums[::2] += self._of_levels(x).sum(axis=1)
        return sums.reshape(len(self.effects), 2, len(x))

    def parts_along(self, walk: Walk) -> np.ndarray:
        """As `parts`, after each step. A step changes only the terms that its covariate is in."""
        curves, terms = self._merged[0], self._terms_by_column
        values = curves.evaluate(terms.curves, Places.of(walk.rows, self.columns, self.knots))
        values = np.vstack([values, *self._of_levels(walk.rows), np.ones(len(walk.rows))])
        sums = terms.along(walk, values, self.parts(walk.rows[-1:]).ravel())
        return sums.reshape(len(self.effects), 2, -1)

    @cached_property
    def _terms_by_column(self) -> TermsByColumn:
        curves, terms, coef, starts = self._merged
        return TermsByColumn.of(terms, coef, starts, self.columns[curves.covariate], self.large[:, 0])

    @cached_property
    def _merged(self) -> tuple[Curves, np.ndarray, np.ndarray, np.ndarray]:
        """The arguments of `Curves.sums` that give `parts`. For speed, a covariate's curves become one."""
        terms = np.concatenate([own.terms for own in self.effects])
        coef = np.concatenate([own.coef for own in self.effects])
        counts = [count for own in self.effects for count in (own.n_steady, len(own.coef) - own.n_steady)]
        side, alone = np.repeat(np.arange(len(counts)), counts), terms[:, 1] < 0
        tables, covariate = (array[terms[alone, 0]] for array in self.curves)
        # Curves that go on equally far past the knots can be added.
        keys, group = np.unique(
            np.column_stack([side[alone], covariate, tables[:, -1]]), axis=0, return_inverse=True
        )
        merged, new = np.zeros((len(keys), WIDTH)), np.full((len(keys), FACTORS), -1)
        np.add.at(merged, group.ravel(), coef[alone, None] * tables)
        merged[:, -1], new[:, 0] = keys[:, 2], len(self.curves.tables) + np.arange(len(keys))
        curves = Curves(
            np.vstack([self.curves.tables, merged]), np.append(self.curves.covariate, keys[:, 1].astype(int))
        )
        side = np.append(keys[:, 0], side[~alone])
        order = np.argsort(side, kind="stable")
        terms = np.vstack([new, terms[~alone]])[order]
        coef = np.append(np.ones(len(keys)), coef[~alone])[order]
        return curves, terms, coef, np.searchsorted(side[order], np.arange(len(counts) + 1))

    def errors(
        self, x: np.ndarray, log_ratios: np.ndarray, span: Span, cause: int, extra_sd: list[np.ndarray]
    ) -> np.ndarray:
        """Standard errors (subjects, times) of a cause's ln(-ln(risk)), by the delta method over the draws.

        `log_ratios` is (causes, intervals, subjects). `extra_sd` has that shape for each further source of
        error in them, with its standard deviation.
        """
        line, order = self.timeline, np.roll(np.arange(len(self.effects)), -cause)
        used = slice(line.locate_starts(span.start).min(), line.locate(span.stop).max() + 1)
        hazards = (hazard_ratios(log_ratios[:, used]) * self.baselines[:, used, None])[order]
        cells = np.arange(len(line.ends))[used]
        shares = line.elapsed(span.stop.T, cells[:, None, None]) - line.before(
            span.start, cells[:, None, None]
        )
        risk, slopes = risk_gradient(hazards[:, :, None] * shares.clip(0))
        places, codes = Places.of(x, self.columns, self.knots), self._codes(x)
        in_period, variance = np.eye(len(line.lateness))[:, line.period[used]], np.zeros(risk.shape)
        for slope, k in zip(slopes, order, strict=True):  # slope is (intervals, times, subjects)
            effects, by_period = self.effects[k], np.tensordot(in_period, slope, 1)
            sums = np.array([by_period.sum(axis=0), np.tensordot(line.lateness, by_period, 1)])
            parts = effects.drawn(self.curves.evaluate(effects.terms, places))
            departures = np.einsum("sti,sdi->dti", sums, parts)
            departures -= np.tensordot(effects.offsets.T, by_period, 1)
            variance += np.einsum("dti,dti->ti", departures, departures) / len(departures)
            variance += sums[0] ** 2 * effects.levels[1, codes].sum(axis=0)
            variance += sum(np.einsum("gti,gi->ti", slope, sd[k, used]) ** 2 for sd in extra_sd)
        of_baselines = np.tensordot(1 / np.maximum(self.events[order][:, used], 1), slopes**2, 2)
        if self.baseline_covariance is not None:  # a sandwich of few clusters may be too small by chance
            cells = (order[:, None] * len(line.ends) + cells).ravel()
            slopes = slopes.reshape(len(cells), *risk.shape)
            robust = slopes * np.tensordot(self.baseline_covariance[np.ix_(cells, cells)], slopes, 1)
            of_baselines = np.maximum(of_baselines, robust.sum(axis=0))
        return log_log_error(risk, np.sqrt(variance + of_baselines)).T

    def by_blocks(
        self, read: Callable[[slice], np.ndarray], n_rows: int, width: int, workers: Workers
    ) -> np.ndarray:
        """`read(rows)`, in blocks of rows that fit in the cache if each takes `width` numbers per cause."""
        size = min(_CELLS // (width * len(self.effects)) + 1, 2048)
        if n_rows <= size:
            return read(slice(None))
        blocks = workers.run(
            lambda rows, _: read(slice(rows.start, rows.stop)), n_rows, size, label="Predicting"
        )
        return np.concatenate(list(blocks))

    def details(self, names: list[str], causes: list[Any]) -> dict[str, tuple[pd.DataFrame, str]]:
        rows = [
            (str(causes[cause]), " × ".join(names[column] for column in columns), form, np.exp(spread))
            for cause, columns, form, spread in self.findings
        ]
        caption = (
            "The effects that the regression found, strongest first. The hazard ratio compares two patients "
            "who are one standard deviation of the effect apart; it gives a size, and not a direction."
        )
        table = pd.DataFrame(rows, columns=["cause", "covariates", "form", "hazard_ratio"])
        return {"effects": (table, caption)} if rows else {}

    def _of_levels(self, x: np.ndarray) -> np.ndarray:
        """The log ratios (causes, categories, subjects) of the large categories."""
        codes = self._codes(x)
        return np.array([effects.levels[0, codes] for effects in self.effects])

    def _codes(self, x: np.ndarray) -> np.ndarray:
        """Each subject's places (categories, subjects) in `Effects.levels`."""
        codes, start = np.empty((len(self.large), len(x)), np.intp), 0
        for own, (column, n_levels) in zip(codes, self.large, strict=True):
            own[:], start = start + level_codes(x[:, column], n_levels), start + n_levels + 1
        return codes

    def state(self) -> dict[str, Any]:
        effects = {str(cause): own._asdict() for cause, own in enumerate(self.effects)}
        return {field.name: getattr(self, field.name) for field in fields(self)} | {
            "timeline": self.timeline._asdict(),
            "curves": self.curves._asdict(),
            "effects": effects,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], n_columns: int, n_causes: int) -> Self:
        line, curves = Timeline(**state["timeline"]), Curves(**state["curves"])
        effects = [Effects(**own) for own in state["effects"].values()]
        self = replace(cls(**state), timeline=line, curves=curves, effects=effects)

        def indices(values: np.ndarray, low: int, count: int) -> bool:
            return values.dtype == np.int64 and bool(np.all((low <= values) & (values < count)))

        shape = (n_causes, len(line.ends))
        require(len(line.ends) and line.starts.shape == line.ends.shape == line.period.shape, "timeline")
        require(indices(line.period, 0, len(line.lateness)) and np.all(np.diff(line.starts) >= 0), "timeline")
        require(np.all(line.starts <= line.ends) and np.all(line.ends[:-1] <= line.starts[1:]), "timeline")
        require(abs(line.slope) * (line.ends[-1] - line.starts[0]) < 100, "timeline")
        require(self.baselines.shape == self.events.shape == shape and len(effects) == n_causes, "baselines")
        covariance = self.baseline_covariance
        require(covariance is None or covariance.shape == (self.events.size,) * 2, "baselines")
        require(indices(self.columns, 0, n_columns) and indices(self.large[:, 0], 0, n_columns), "columns")
        require(self.knots.shape == (*self.columns.shape, KNOTS), "knots")
        require(curves.tables.shape == (*curves.covariate.shape, WIDTH), "curves")
        require(indices(curves.covariate, 0, len(self.columns)), "curves")
        for own in effects:
            require(own.terms.shape == (*own.coef.shape, FACTORS), "terms")
            require(len(own.draws) == len(own.coef), "draws")
            require(indices(own.terms, -1, len(curves.tables)) and np.all(own.terms[:, 0] >= 0), "terms")
            require(type(own.n_steady) is int and 0 <= own.n_steady <= len(own.coef), "terms")
            require(own.levels.shape == (2, np.sum(self.large[:, 1] + 1)), "levels")
        return self
