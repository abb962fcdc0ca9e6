"""scikit-learn's protocol for estimators, without importing scikit-learn, which takes a second.

Its `clone`, pipelines and searches ask an estimator only for these methods, and not for its base class.
"""

import inspect
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from typing import Any, Self

_ANY_NUMBER = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Estimator:
    """A subclass keeps each argument of its `__init__`, unchanged, in an attribute of the same name."""

    _is_fitted = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name. With `deep`, also those of any estimator among them, as outer__inner.

        >>> FineGray(penalty=1).get_params()["penalty"]
        1
        """
        parameters = {name: getattr(self, name) for name in sorted(_defaults(type(self).__init__))}
        for name, value in list(parameters.items()) if deep else ():
            if _is_estimator(value):
                parameters |= {f"{name}__{key}": part for key, part in value.get_params().items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Change parameters, by the names that `get_params` gives.

        >>> FineGray().set_params(formula="age + sex")
        FineGray(formula='age + sex')
        """
        for key, value in sorted(parameters.items()):  # an estimator is replaced before its parts are set
            name, _, inner = key.partition("__")
            if name not in (known := _defaults(type(self).__init__)):
                raise ValueError(f"Invalid parameter {name!r} for {self!r}; it has {', '.join(known)}.")
            if inner:
                getattr(self, name).set_params(**{inner: value})
            else:
                setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        defaults, given = _defaults(type(self).__init__), self.get_params(deep=False)
        changed = [
            f"{name}={value!r}" for name, value in given.items() if repr(value) != repr(defaults[name])
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def get_metadata_routing(self) -> Any:
        """With routing on, a pipeline offers `score` weights even if there are none. Real ones are refused.

        >>> FineGray().get_metadata_routing().score
        {'sample_weight': None}
        """
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=None)
        return request

    def _check_fitted(self) -> None:
        if not self._is_fitted:
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        inputs = InputTags(allow_nan=True, categorical=True, string=True)
        return Tags(estimator_type=None, target_tags=TargetTags(required=True), input_tags=inputs)


def clone(model: Any) -> Any:
    """An unfitted estimator with the same parameters. Anything else is copied."""
    if isinstance(model, Estimator):
        return type(model)(**{name: clone(value) for name, value in model.get_params(deep=False).items()})
    if _is_estimator(model):
        import sklearn

        return sklearn.clone(model)
    return deepcopy(model)


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


@cache
def _defaults(constructor: Callable[..., None]) -> dict[str, Any]:
    _, *parameters = inspect.signature(constructor).parameters.values()
    return {each.name: each.default for each in parameters if each.kind not in _ANY_NUMBER}
