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
from subforest.simulation.design.study import Part
from subforest.simulation.options import StudyEntry
from subforest.simulation.run.plan import Plan
from subforest.simulation.summary.gather import gather, measure_table, scenario_table


@dataclass(frozen=True)
class Results:
    """The tables name a scenario by its row in `scenarios`. `values` has each fit's measures."""

    plan: Plan
    entry: StudyEntry
    scenarios: pd.DataFrame
    fits: pd.DataFrame
    values: pd.DataFrame
    reference: str
    precision: dict[str, float]

    @classmethod
    def of(cls, plan: Plan, entry: StudyEntry) -> "Results":
        fits, measures = gather(plan.store)
        values = measure_table(fits, measures, list(map(float, plan.study.times)))
        labels = [method.label for method in plan.study.methods]
        reference = entry.reference if entry.reference in labels else labels[0]  # it may have been left out
        precision = performance.precisions(values, entry.precision)
        return cls(plan, entry, scenario_table(plan.study), fits, values, str(reference), precision)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return performance.summary(self.values, self.precision)

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        return performance.contrasts(self.values, self.reference, self.precision)

    @cached_property
    def compared(self) -> "Results":
        """What the page sets side by side: every method on the same replicates, even if some fits failed."""
        values = performance.complete_replicates(self.values, (self.fits["failure"] != "").to_numpy())
        return self if values is self.values else replace(self, values=values)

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
