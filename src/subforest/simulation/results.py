"""All that a study's page and figures are made from."""

import ast
import re
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from subforest.simulation import performance
from subforest.simulation.gather import gather, scenario_table
from subforest.simulation.options import StudyEntry
from subforest.simulation.plan import Plan
from subforest.simulation.study import Part

BY = ["scenario"]


@dataclass(frozen=True)
class Results:
    """The tables name a scenario by its row in `scenarios`."""

    plan: Plan
    entry: StudyEntry
    scenarios: pd.DataFrame
    replicates: pd.DataFrame
    fits: pd.DataFrame
    reference: str
    precision: dict[str, float]
    summary: pd.DataFrame
    contrasts: pd.DataFrame

    @classmethod
    def of(cls, plan: Plan, entry: StudyEntry) -> "Results":
        replicates, fits = gather(plan.study, Path(plan.folder))
        labels = [method.label for method in plan.study.methods]
        reference = entry.reference if entry.reference in labels else labels[0]  # it may have been left out
        precision = performance.precisions(replicates, entry.precision)
        summary = performance.summary(replicates, BY, precision)
        contrasts = performance.contrasts(replicates, BY, str(reference), precision)
        tables = scenario_table(plan.study), replicates, fits
        return cls(plan, entry, *tables, str(reference), precision, summary, contrasts)

    @cached_property
    def compared(self) -> "Results":
        """What the page sets side by side: every method on the same replicates, even if some fits failed."""
        replicates = performance.on_equal_terms(self.replicates, self.fits, BY)
        if replicates is self.replicates:
            return self
        summary = performance.summary(replicates, BY, self.precision)
        contrasts = performance.contrasts(replicates, BY, self.reference, self.precision)
        return replace(self, replicates=replicates, summary=summary, contrasts=contrasts)

    @property
    def shown(self) -> list[str]:
        """The measures that the page shows. The files hold all."""
        known = list(self.precision)
        return known if self.entry.shown is None else [name for name in self.entry.shown if name in known]

    @property
    def is_synthetic(self) -> bool:
        """A generator that only splits is taken to hold real patients."""
        source = _source(self.plan.study.generator)
        return not re.search(r"^def split\(", source, re.M) or bool(re.search(r"\bsimulate\b\s*[(=]", source))


def description(part: Part) -> str:
    """What a part says of itself: its docstring, or in R the comment at its top."""
    if not part.is_r:
        return (ast.get_docstring(ast.parse(_source(part))) or "").replace("`", "")
    comment = takewhile(lambda line: line.startswith("#"), _source(part).splitlines())
    return "\n".join(line.lstrip("#' ") for line in comment)


def _source(part: Part) -> str:
    spec: Any = None if part.is_file else find_spec(part.source)
    return Path(spec.origin if spec else part.source).read_text(encoding="utf-8-sig", errors="replace")
