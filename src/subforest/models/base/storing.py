"""How any model is saved, pickled and read back, without giving its patients away."""

from copy import copy, deepcopy
from dataclasses import asdict
from typing import Any, Self

import numpy as np

from subforest.core.cohort_design import distinct_rows
from subforest.core.disclosure import PATIENT_LEVEL, check_apart, roundest, shared_end, spaced
from subforest.core.errors import InputError, require
from subforest.core.files import StrPath
from subforest.core.limits import MAX_CAUSES
from subforest.core.notes import note
from subforest.core.outcome import EVENT, Outcome
from subforest.models.base import model_file
from subforest.models.base.predicting import RUN_TIME, Predictor
from subforest.models.covariates.development import summarise
from subforest.models.covariates.schema import Schema

_USUAL_HORIZONS = np.outer([5, 10, 1, 2, 3], [1, 12, 365.25]).round().ravel()  # in years, months or days
_EXACT = "It was saved exactly, with whatever event days and steps the model has."


class Storable(Predictor):
    kind = ""  # its name in the registry and in the model file

    def _state(self) -> dict[str, Any]:
        """All that `_risks` needs, without parameters or any subject's row: arrays, JSON, or such dicts."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        """Take up what `_state` gave. It comes from a file, so check whatever compiled code will trust."""

    def _protect(self, horizons: np.ndarray) -> str:
        """Replace whatever would give patients away, changing no array in place, and keep the risks at the
        horizons. Return why patients can be read from the model even so, or ""."""
        return ""

    def save(self, path: StrPath, metadata: dict[str, Any] | None = None, *, exact: bool = False) -> None:
        """Write the model file, from which no patient can be read. `metadata` (JSON) returns as `metadata_`.

        Curves that step at events are pooled. Risks are kept at the "horizons" of the metadata, or else at
        `horizon`. With `exact` nothing is pooled, and the file says that it is not to be shared.

        >>> FineGray().fit(X, y).save("model.npz", {"study": "pilot"})
        >>> load("model.npz").metadata_
        {'study': 'pilot'}
        """
        self._check_fitted()
        metadata = self.metadata_ if metadata is None else metadata
        model = self if exact else self._shareable(metadata.get("horizons"))
        model_file.write(model._contents(metadata), path)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a model of this kind. `subforest.load` reads any.

        >>> FineGray(formula="age + sex").fit(X, y).save("model.npz")
        >>> FineGray.load("model.npz")
        FineGray(formula='age + sex')
        """
        with model_file.reading(path):
            contents = model_file.read(path)
            if contents["kind"] != cls.kind:
                raise InputError(
                    f"{path} holds a model of the kind {contents['kind']}: read it with subforest.load."
                )
            return cls()._fill(contents)

    def _contents(self, metadata: dict[str, Any]) -> dict[str, Any]:
        """All that a file says of the model. Parameters are kept for the record: prediction reads none."""
        if not self.kind:
            raise InputError(
                f"A model file cannot hold {type(self).__name__}. Use pickle, which may keep patients' data."
            )
        parameters = {name: value for name, value in self.get_params().items() if name not in RUN_TIME}
        if not isinstance(parameters.get("random_state", 0), int | np.integer):
            parameters["random_state"] = None
        return {
            "protected": self._is_protected,
            PATIENT_LEVEL: self.patient_level_ if self._is_protected else _EXACT,
            "kind": self.kind,
            "parameters": parameters,
            "schema": asdict(self.schema_.unnamed()),
            "causes": self.causes_,
            "time_unit": metadata.get("time_unit", self.time_unit_),
            "first_time": self.first_time_,
            "last_time": self.last_time_,
            "event_quartiles": self.event_quartiles_,
            "development": self.development_,
            "metadata": metadata,
            "state": self._state(),
        }

    def _fill(self, contents: dict[str, Any]) -> Self:
        """Become the fitted model that gave these `_contents`."""
        stored = contents["parameters"]
        self.set_params(**{name: stored[name] for name in stored.keys() & self.get_params()})
        self.schema_, self.causes_ = Schema(**contents["schema"]), list(contents["causes"])
        require(0 < len(self.causes_) <= MAX_CAUSES, "causes")
        self.time_unit_, self.last_time_ = contents["time_unit"], float(contents["last_time"])
        self.first_time_ = float(contents.get("first_time", 0))
        self.event_quartiles_, self.metadata_ = contents["event_quartiles"], contents["metadata"]
        self._development = contents.get("development")  # format 1 has none
        self._is_protected, self.patient_level_ = bool(contents["protected"]), str(contents[PATIENT_LEVEL])
        self._restore(contents["state"])
        self._training, self._is_fitted = None, True
        return self

    @property
    def development_(self) -> dict[str, Any] | None:
        """A summary of the training cohort, if one is known. See `development.summarise`."""
        training = getattr(self, "_training", None)
        return summarise(self.schema_, *training) if training else getattr(self, "_development", None)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what a model file does. If that gives patients away, its first entry says so."""
        if not self._is_fitted:
            return dict(vars(self))
        model = self._shareable()
        if model.patient_level_:
            note("patient-level", f"Do not share this pickle. {model.patient_level_}")
            return {f"{PATIENT_LEVEL}_": model.patient_level_} | vars(model)
        return {name: value for name, value in vars(model).items() if name != f"{PATIENT_LEVEL}_"}

    def __copy__(self) -> Self:
        """Copies stay in memory, so unlike pickles they keep everything."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict) -> Self:
        twin = memo[id(self)] = copy(self)
        vars(twin).update(deepcopy(vars(self), memo))
        return twin

    def _shareable(self, horizons: Any = None) -> Self:
        """The model as others may have it. What needs the training rows is worked out first."""
        if self._is_protected:
            return self
        horizons, twin = self._kept_horizons(horizons), copy(self)
        twin._development = self.development_
        twin.schema_ = self.schema_.unnamed()
        if self._training:
            twin.last_time_ = shared_end(self._people().time)
        else:
            twin.last_time_ = roundest(self.last_time_, 1.05 * self.last_time_)
            twin.event_quartiles_ = [roundest(0.95 * time, time) for time in self.event_quartiles_]
        twin.patient_level_ = twin._protect(horizons)
        twin._training, twin._is_protected = None, True
        return twin

    def _people(self) -> Outcome:
        """The training outcome without the rows that only repeat a patient."""
        outcome = self._kept()[1]
        return outcome.take(distinct_rows(outcome))

    def _kept_horizons(self, named: Any) -> np.ndarray:
        """The times at which storing must not change the risks: the model's horizons, or else usual ones."""
        people = self._people() if self._training else None
        time, status = np.empty((2, 0)) if people is None else (people.time, people.status)
        for horizons in named, self.metadata_.get("horizons"), getattr(self, "horizon", None):
            if horizons is not None and np.size(horizons):
                check_apart(self._times(horizons), time[status > 0], "drop one, or save with exact=True")
                return np.unique(self._times(horizons))
        return spaced([*_USUAL_HORIZONS, *self.event_quartiles_], time[status == EVENT], self.last_time_)
