"""A fitted regression's risks and intervals, each from the baselines of the subject's stratum."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.core.outcome import Outcome
from subforest.core.phrases import quoted
from subforest.core.progress import Progress
from subforest.models.base.conditional import Span
from subforest.models.formulas.design import Design
from subforest.models.regression import estimable, missing_values
from subforest.models.regression.inference import RegressionTables
from subforest.models.regression.limited_risks import LimitedRisks, check_strata
from subforest.models.regression.stratum import Stratum
from subforest.stats.regression.likelihood import Terms
from subforest.stats.regression.risk_errors import Dependence, Influence, dependence_by_stratum

_BLOCK_CELLS = 2**22  # of terms and risks
_IMPUTED_SETS = 5  # over which the dependence between estimates is averaged
_Read = Callable[..., np.ndarray]  # from a stratum's code, a complete design matrix, and any span's two parts


class RegressionRisks(LimitedRisks, RegressionTables):  # type: ignore[misc]
    """`_strata` and `_dependence` go by a stratum's code, which is 0 without strata. A model that still has
    its training rows works them out when they are first needed."""

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        self._strata: dict[int, Stratum] = {}
        self._dependence: dict[int, Dependence] = {}
        self._is_robust = outcome.needs_robust
        self._has_entry = outcome.entry is not None
        super()._fit(x, outcome)

    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._all_causes(
            self._by_blocks(lambda code, terms: self._stratum(code).risks(terms, times), x, times)
        )

    def _risks_given(self, x: np.ndarray, span: Span) -> np.ndarray:
        return self._all_causes(
            self._by_blocks(lambda code, *rest: self._stratum(code).risks_given(*rest), x, span)
        )

    def _limits(self, x: np.ndarray, times: np.ndarray, cause: int = 0) -> np.ndarray:
        def read(code: int, matrix: np.ndarray) -> np.ndarray:
            if not len((stratum := self._stratum(code)).hazards[cause].times):
                return np.tile([0.0, bool(self._design.strata)], (len(matrix), len(times), 1))
            return stratum.limits(
                matrix, times, cause, self._dependence_in(code) if self._is_robust else None
            )

        return self._opened(self._by_blocks(read, x, times), x, times, cause)

    def _limits_given(self, x: np.ndarray, span: Span, cause: int = 0) -> np.ndarray:
        def read(code: int, matrix: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
            if not len((stratum := self._stratum(code)).hazards[cause].times):
                return np.tile([0.0, bool(self._design.strata)], (*stop.shape, 1))
            dependence = self._dependence_in(code) if self._has_dependence else None
            return stratum.limits_given(matrix, start, stop, cause, dependence)

        return self._opened(self._by_blocks(read, x, span), x, span, cause)

    def _opened(self, limits: np.ndarray, x: np.ndarray, asked: np.ndarray | Span, cause: int) -> np.ndarray:
        """The limits, open on the side on which a coefficient is infinite or follow-up is lacking."""
        if len(self._hazards[cause].divergent):
            side = self._hazards[cause].limit_sign(self._design.matrix(x))[:, None]
            limits[..., 0] *= side >= 0
            times = asked.stop - asked.start[:, None] if isinstance(asked, Span) else asked
            limits[..., 1] = np.where(side > 0, times > 0, limits[..., 1])
        if self._design.strata:
            limits[self._uncovered(x, asked), 1] = 1
        return limits

    def _own_flags(self, x: np.ndarray, risks: np.ndarray, times: np.ndarray) -> list[tuple[np.ndarray, str]]:
        own = estimable.estimate_flags(self._design, self._hazards[0], x)
        if self._design.strata:
            codes = self._design.strata_of(x)
            spared = [code for code in np.unique(codes) if not len(self._stratum(code).hazards[0].times)]
            own.append((np.isin(codes, spared), "nobody in this stratum had the event"))
        return own + (estimable.overfull(risks) if self.form == "fine-gray" else [])

    def _followed(self, x: np.ndarray) -> np.ndarray | None:
        if not self._design.strata:
            return None
        known, (codes, place) = self._codes(), np.unique_inverse(self._design.strata_of(x))
        spans = [self._stratum(code).followed if code in known else (0, np.inf) for code in codes.tolist()]
        return np.reshape(spans, (-1, 2))[place]

    def _all_causes(self, risks: np.ndarray) -> np.ndarray:
        if (lacking := len(self.causes_) - risks.shape[2]) == 0:
            return risks
        return np.concatenate([risks, np.full((*risks.shape[:2], lacking), np.nan)], axis=2)

    def _codes(self) -> list[int]:
        """The strata that have baselines."""
        if not (name := self._design.strata):
            return [0]
        if name not in self.schema_.categories:
            raise InputError(
                f"The strata of {quoted(name)} are matched sets, too small or too many to have baselines. "
                "Such a model gives hazard ratios, but no risks and no file.",
                code="matched-sets",
            )
        return list(range(len(self.schema_.categories[name])) if self._grouping else self._strata)

    def _stratum(self, code: int) -> Stratum:
        if code not in self._strata:
            self._strata[code] = self._new_stratum(code)
        return self._strata[code]

    def _new_stratum(self, code: int) -> Stratum:
        followed = self.first_time_, self.last_time_
        if self._design.strata and self._grouping:
            followed = self._grouping.followed(self._kept()[1], code)
        hazards = [hazard.in_stratum(code) for hazard in self._hazards]
        return Stratum(self.form, hazards, self._design.means, followed)

    @property
    def _has_dependence(self) -> bool:
        """Whether any interval must allow for estimates that do not vary independently."""
        return self._is_robust or self.form == "fine-gray"

    def _dependence_in(self, code: int) -> Dependence:
        if not self._dependence:
            if not self._training:
                raise InputError(
                    "This file is too old for such intervals: fit the model again.", code="no-intervals"
                )
            x, outcome = self._training
            strata = {code: self._stratum(code) for code in self._codes()}
            self._dependence = self._find_dependence(self._completed(x), outcome, strata)
        return self._dependence[code]

    def _find_dependence(
        self, matrices: Iterable[np.ndarray], outcome: Outcome, strata: dict[int, Stratum]
    ) -> dict[int, Dependence]:
        """From the design matrices of the rows that `_grouping` describes."""
        assert self._grouping
        design, grouping, found = self._design, self._grouping, []
        sizes = {code: [len(hazard.pools) for hazard in stratum.hazards] for code, stratum in strata.items()}
        codes = np.zeros(len(outcome), np.intp) if grouping.strata is None else grouping.strata
        for matrix in islice(matrices, _IMPUTED_SETS):
            terms = Terms.of(*design.split(matrix))
            influences = [
                Influence.of(terms, self._risk_sets(outcome, cause), hazard, design.estimated)
                if self._has_events(outcome, cause)
                else Influence.none(len(design.means), len(outcome))
                for cause, hazard in enumerate(self._hazards, 1)
            ]
            found.append(dependence_by_stratum(influences, outcome, codes, sizes))
        coefs = np.mean([next(iter(each.values())).coefs for each in found], axis=0)
        by_pool = {code: zip(*(each[code][:2] for each in found), strict=True) for code in sizes}
        return {
            code: Dependence(np.mean(a, axis=0), np.mean(b, axis=0), coefs)
            for code, (a, b) in by_pool.items()
        }

    def _by_blocks(self, read: _Read, x: np.ndarray, asked: np.ndarray | Span) -> np.ndarray:
        """`read` for some subjects of one stratum at a time, which bounds memory and shows progress."""
        span, n_times = np.empty((len(x), 0)), len(asked)
        if isinstance(asked, Span):
            span = np.empty((len(x), 1 + (n_times := asked.stop.shape[1])))
            span[:, 0], span[:, 1:] = asked
        size = max(_BLOCK_CELLS // (len(self._design.means) + (1 + n_times) * len(self.causes_)), 1)
        if len(x) <= size and not self._design.strata:
            return self._one_block(read, 0, x, span)
        blocks, parts = self._blocks(x, size), []
        with Progress("Predicting", len(blocks), self.verbose) as progress:
            for code, rows in blocks:
                try:
                    parts.append(self._one_block(read, code, x[rows], span[rows]))
                except InputError:  # it counts its rows from the block's start
                    self._design.with_missing(x)
                    raise
                progress.step()
        found = np.concatenate(parts)
        return (
            found[np.argsort(np.concatenate([rows for _, rows in blocks]))] if self._design.strata else found
        )

    def _blocks(self, x: np.ndarray, size: int) -> list[tuple[int, Any]]:
        if not (name := self._design.strata):
            return [(0, slice(start, start + size)) for start in range(0, len(x), size)]
        known, codes = self._codes(), self._design.strata_of(x)
        check_strata(name, codes, known)
        order = np.argsort(codes, kind="stable")
        cuts = np.union1d(np.flatnonzero(np.diff(codes[order])) + 1, np.arange(size, len(x), size))
        return [(int(codes[rows[0]]) if len(rows) else known[0], rows) for rows in np.split(order, cuts)]

    def _one_block(self, read: _Read, code: int, x: np.ndarray, span: np.ndarray) -> np.ndarray:
        """`span` has each subject's start and stops, or no columns."""
        design, n_terms, width = self._design, len(self._design.means), span.shape[1]

        def work(matrix: np.ndarray, span: np.ndarray) -> np.ndarray:
            return read(code, matrix, span[:, 0], span[:, 1:]) if width else read(code, matrix)

        if not design.covariance.size:
            return work(design.matrix(x), span)
        # Averaging repeats the incomplete rows, so their times go along as further terms without an effect.
        coefs = np.array([[*hazard.coef, *[0] * width] for hazard in self._hazards])
        matrix = np.hstack([design.with_missing(x), span]) if width else design.with_missing(x)
        return missing_values.averaged(
            lambda both: work(both[:, :n_terms], both[:, n_terms:]), _widened(design, width), matrix, coefs
        )


def _widened(design: Design, width: int) -> Design:
    """The design's means and covariance, with so many more terms that say nothing of the others."""
    if not width:
        return design
    size = len(design.means)
    covariance = np.eye(size + width)
    covariance[:size, :size] = design.covariance
    return replace(design, means=np.pad(design.means, (0, width)), covariance=covariance)
