"""An equation as a text file (TOML): what it holds, and how it is checked, read and written.

docs/regression.md describes the keys. Reading one runs no code.
"""

import difflib
import json
import textwrap
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from subforest.cohort.options import Unit
from subforest.core.disclosure import PATIENT_LEVEL, significant
from subforest.core.errors import InputError
from subforest.core.files import StrPath, atomic
from subforest.core.limits import MAX_CATEGORIES, MAX_CAUSES, MAX_EQUATION_BYTES, MAX_ROWS, MAX_TERMS, limit
from subforest.core.phrases import counted, listing, quoted
from subforest.core.spec import Texts
from subforest.models.formulas.expressions import Values, level_index
from subforest.models.formulas.parser import parse, variables

PUBLISHED = Path(__file__).with_name("published")  # the equations that come with the package
_PREDICTOR = "LP is the sum over a cause's terms of coefficient x (term - centre)."
_HOW = {
    "cox": "Risk = 1 - survival ^ exp(LP), where survival = exp(-cumulative_hazard).",
    "cause-specific": "A cause's hazard is its baseline's times exp(LP). Its risk adds up that hazard over "
    "time, times the chance of being free of all causes until then.",
}
_EQUAL_STEPS = (
    "The baselines are pooled, and none of the `times` marks an event. Up to each they rise in that many "
    "equal `steps`, and a step's hazards are the chances of the causes."
)
_LEFT_OUT = (
    "The terms that are `left_out` have no estimate, or one that rests on a few patients. The risk ignores "
    "them, so it holds only for a patient in whom each has the value that is given."
)
_HOW["fine-gray"] = _HOW["cox"]
_Number = Annotated[float, Field(strict=True)]
_Numbers = Annotated[list[_Number], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]
_Pair = Annotated[list[_Number], Field(min_length=2, max_length=2)]
# A baseline is one list, which is kept under the name "", or a list for each level of a variable.
_Curves = Annotated[dict[str, _Numbers], BeforeValidator(lambda v: v if isinstance(v, dict) else {"": v})]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class Variable(_Part):
    label: str | None = None
    unit: str | None = None
    levels: Texts | None = Field(None, min_length=1, max_length=MAX_CATEGORIES)
    values: _Pair | None = None  # of a number that is a code, such as 0 or 1
    range: _Pair | None = None  # outside which a value is flagged
    usual: _Pair | None = None
    typical: float | str | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        spans = [span for span in (self.values, self.range, self.usual) if span]
        if any(low >= high for low, high in spans):
            raise InputError("write the lower number of a pair first.")
        if self.levels and (spans or len(set(self.levels)) < len(self.levels)):
            raise InputError("a variable with `levels` names each once, and has no range.")
        if not self.levels and isinstance(self.typical, str):
            raise InputError("`typical` must be a number, since the variable has no `levels`.")
        return self


class Term(_Part):
    term: str
    coefficient: _Number | None = None
    hazard_ratio: _Number | None = Field(None, gt=0)
    centre: _Number = 0.0

    @model_validator(mode="after")
    def _has_one_weight(self) -> Self:
        if (self.coefficient is None) == (self.hazard_ratio is None):
            raise InputError(f"give {quoted(self.term)} either a `coefficient` or a `hazard_ratio`.")
        return self

    @property
    def weight(self) -> float:
        return float(np.log(self.hazard_ratio)) if self.hazard_ratio else self.coefficient or 0.0


class LeftOut(_Part):
    """A term without a coefficient. The equation assumes that it `equals` a number, `plus` weighted terms."""

    term: str
    equals: _Number = 0.0
    plus: dict[str, _Number] = Field({})


class Cause(_Part):
    name: int | str
    survival: _Curves | None = None
    cumulative_hazard: _Curves | None = None
    terms: list[Term] = Field(min_length=1, max_length=MAX_TERMS)

    @model_validator(mode="after")
    def _has_one_baseline(self) -> Self:
        if bool(self.survival) == bool(self.cumulative_hazard):
            raise InputError("give the baseline either as `survival` or as `cumulative_hazard`.")
        for curve in (self.survival or {}).values():
            if not all(0 < value <= 1 for value in curve):
                raise InputError("`survival` lies above 0 and up to 1: write 93.65% as 0.9365, with a point.")
            if np.any(np.diff(curve) > 0):
                raise InputError("`survival` cannot rise with time; if these are risks, give 1 minus each.")
        if any(np.any(np.diff([0, *curve]) < 0) for curve in (self.cumulative_hazard or {}).values()):
            raise InputError("`cumulative_hazard` can neither be negative nor fall with time.")
        return self

    @property
    def hazards(self) -> dict[str, np.ndarray]:
        """The cumulative baseline hazards."""
        if self.survival:
            return {level: 0.0 - np.log(curve) for level, curve in self.survival.items()}
        return {level: np.array(curve) for level, curve in (self.cumulative_hazard or {}).items()}


class EquationFile(_Part):
    format: Literal[1, 2] = 1  # in 2, one side of & or | can settle it though the other is missing
    name: str | None = None
    source: str | None = None
    synthetic: bool = False
    model: Literal["cox", "fine-gray", "cause-specific"]
    time_unit: Unit | None = None
    times: _Numbers = Field(min_length=1)
    between_times: Literal["steps", "equal steps", "constant hazard"] | None = None
    steps: list[Annotated[int, Field(strict=True, ge=1)]] = Field([])  # that are equal, up to each time
    horizons: _Numbers = Field([])
    baseline_by: str | None = None
    missing: Literal["refuse", "centre"] = "refuse"
    missing_codes: Texts = Field([])
    detection_limits: bool = False
    left_out: list[LeftOut] = Field([], max_length=MAX_TERMS)
    variables: dict[str, Variable]
    causes: list[Cause] = Field(min_length=1, max_length=MAX_CAUSES)

    @classmethod
    def read(cls, path: Path) -> Self:
        limit(path.stat().st_size, MAX_EQUATION_BYTES, f"bytes in {path.name}")
        try:
            return cls.of(tomllib.loads(path.read_text("utf-8-sig")), path.name)
        except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
            raise InputError(
                f"{path.name} cannot be read: {error}. It must be UTF-8, with text in straight quotes, and "
                "numbers written as -0.25."
            ) from None

    @classmethod
    def of(cls, content: dict[str, Any], name: str = "The equation") -> Self:
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            raise InputError(f"{name}: {_in_words(faults[0])}") from None

    @property
    def categories(self) -> dict[str, list[str]]:
        return {name: variable.levels for name, variable in self.variables.items() if variable.levels}

    @property
    def patient_level(self) -> str:
        """Why it may give patients away, if it may."""
        return "Its baseline steps on the days of events." if self.between_times == "steps" else ""

    def baselines(self) -> np.ndarray:
        """The cumulative hazards (levels of `baseline_by`, times, causes)."""
        levels = self.categories[self.baseline_by] if self.baseline_by else [""]
        curves = [cause.hazards for cause in self.causes]
        return np.array([[curve[level] for curve in curves] for level in levels]).transpose(0, 2, 1)

    def write(self, path: StrPath, remarks: Iterable[str] = (), patient_level: str = "") -> None:
        """The file begins with comments: any reason not to share it, how to work out a risk, the remarks."""
        why = self.patient_level or patient_level
        caution = [f"{PATIENT_LEVEL}: do not share this file. {why}"] if why else []
        caution += ["Fitted to synthetic data: not for patients."] if self.synthetic else []
        remarks = [_EQUAL_STEPS, *remarks] if self.steps else remarks
        remarks = [*remarks, _LEFT_OUT] if self.left_out else remarks
        remarks = [*caution, f"{_PREDICTOR} {_HOW[self.model]}", *remarks]
        content = self.model_dump(exclude_defaults=True)
        variables, causes = content.pop("variables"), content.pop("causes")
        left_out = _rows("left_out", content.pop("left_out", []))
        lines = [f"# {line}" for remark in remarks for line in textwrap.wrap(_printable(remark), 108)]
        lines += [*_assignments(content), *left_out, "", "[variables]", *_assignments(variables)]
        for cause in causes:
            terms = cause.pop("terms")
            cause = {key: v.get("", v) if isinstance(v, dict) else v for key, v in cause.items()}
            lines += ["", "[[causes]]", *_assignments(cause), *_rows("terms", terms)]
        with atomic(path) as temporary:
            temporary.write_text("\n".join(lines) + "\n", encoding="utf-8")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.times[0] < 0 or np.any(np.diff(self.times) <= 0):
            raise InputError("`times` must rise, from 0 or more.")
        if self.model == "cox" and len(self.causes) > 1:
            raise InputError("a `cox` model has one cause; for several, say `cause-specific` or `fine-gray`.")
        if self.model == "cause-specific" and not self.between_times:
            raise InputError(
                "cause-specific risks depend on the whole of each baseline, so say what it does between the "
                '`times`: between_times = "steps" or "constant hazard".'
            )
        if len(self.steps) != (len(self.times) if self.between_times == "equal steps" else 0):
            raise InputError('between_times = "equal steps" goes with a number of `steps` for each time.')
        if self.steps and self.model != "cause-specific":
            raise InputError('"equal steps" are for a `cause-specific` model; say "constant hazard".')
        limit(sum(self.steps), 2 * MAX_ROWS, "steps in the baseline")
        if len({str(cause.name) for cause in self.causes}) < len(self.causes):
            raise InputError("each cause needs a name of its own.")
        known = (0 <= h <= self.times[-1] if self.between_times else h in self.times for h in self.horizons)
        if not all(known):
            raise InputError("each of the `horizons` must be a time at which the baseline is known.")
        self._check_baselines()
        self._check_terms()
        return self

    def _check_baselines(self) -> None:
        if self.baseline_by and self.baseline_by not in self.categories:
            raise InputError(
                f"`baseline_by` must name a variable with `levels`, not {quoted(self.baseline_by)}."
            )
        levels = self.categories[self.baseline_by] if self.baseline_by else [""]
        for cause in self.causes:
            start, curves = f"the baseline of {quoted(cause.name)}", cause.hazards
            if set(curves) != set(levels):
                each = f"a list for each of {listing(map(quoted, levels), 20)}"
                raise InputError(
                    f"{start} needs {each if self.baseline_by else 'one list, or `baseline_by`'}."
                )
            for count in {len(curve) for curve in curves.values()} - {len(self.times)}:
                raise InputError(
                    f"{start} has {counted(count, 'value')} for {counted(len(self.times), 'time')}."
                )

    def _check_terms(self) -> None:
        values = Values(dict.fromkeys(self.variables, np.empty(0)), self.categories)
        used = {self.baseline_by}
        lists = [[term.term for term in cause.terms] for cause in self.causes]
        for texts in lists + [[each.term, *each.plus] for each in self.left_out]:
            seen = set()
            for text in texts:
                names, bare = variables(parse(text)), text.replace(" ", "")
                for name in (name for name in names if name not in self.variables):
                    where = f"the term {quoted(text)} names {quoted(name)}"
                    raise InputError(
                        f"{where}, which is not among the `variables`{_hint(name, self.variables)}"
                    )
                if not names or bare in seen:
                    raise InputError(
                        f"the term {quoted(text)} {'is there twice' if names else 'is constant'}."
                    )
                values.of(parse(text))
                seen.add(bare)
                used.update(names)
        if (idle := self.variables.keys() - used) and self.missing == "refuse":
            raise InputError(f"no term uses {listing(map(quoted, sorted(idle)))}: is a line missing?")
        for name, variable in self.variables.items():
            if variable.levels and variable.typical is not None:
                level_index(name, variable.levels, variable.typical)


def rounded(values: Iterable[float], digits: int = 8) -> list[float]:
    """Short enough to read, and long enough to give the same risks."""
    return [significant(value, digits) for value in values]


def _in_words(fault: Any) -> str:
    """Pydantic's first complaint, with its place as a reader would count it."""
    path = [key for key in fault["loc"] if key not in ("", "int", "str", "float")]
    place = " ".join(f"no. {key + 1}," if isinstance(key, int) else f"`{key}`" for key in path).rstrip(",")
    if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
        return f"in {place}: {cause}" if place else str(cause)
    if fault["type"] == "extra_forbidden":
        within_causes = Term if "terms" in path[:-1] else Cause
        parts: dict[str, Any] = {"variables": Variable, "left_out": LeftOut, "causes": within_causes}
        keys = (parts[path[0]] if path[1:] else EquationFile).model_fields
        if path[1:] and path[-1] in EquationFile.model_fields:
            return f"`{path[-1]}` belongs at the top, above [variables]."
        return f"{place} is not a key{_hint(path[-1], keys)}"
    if fault["type"] == "missing":
        return f"{place} is missing."
    if fault["type"] == "model_type":
        return f'{place} must be keys and values in braces, such as {{ unit = "years" }}.'
    return f"{place} cannot be {quoted(fault['input'])}: {fault['msg'].replace('Input', 'it')}."


def _hint(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), 1)
    return f"; did you mean {quoted(close[0])}?" if close else f"; there are {listing(known, 20)}."


def _assignments(content: Mapping[str, Any]) -> list[str]:
    lines = []
    for key, value in content.items():
        line = f"{_key(key)} = {_toml(value)}"
        is_numbers = isinstance(value, list) and isinstance(value[0], float | int)
        wrapped = is_numbers and textwrap.wrap(line, 110, subsequent_indent="  ", break_on_hyphens=False)
        lines += wrapped or [line]
    return lines


def _rows(key: str, rows: list[Any]) -> list[str]:
    return [f"{key} = [", *(f"  {_toml(row)}," for row in rows), "]"] if rows else []


def _key(key: str) -> str:
    return key if key.isascii() and key.replace("-", "_").isidentifier() else _toml(key)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_toml(part)}" for key, part in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, float):
        return f"{value + 0.0:.15g}"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
