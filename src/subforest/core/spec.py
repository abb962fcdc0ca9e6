"""Typed options. A field of a spec is the one description of an option.

The library's keyword, the command's flag with its help, and the config's key all come from it.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from subforest.core.errors import InputError
from subforest.core.phrases import option


class Spec(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @classmethod
    def of(cls, **values: Any) -> Self:
        """The spec with these values, or an error that names the first bad one."""
        try:
            return cls(**values)
        except ValidationError as error:
            fault = error.errors()[0]
        if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
            raise cause
        name = option(str(fault["loc"][0]))
        if fault["type"] == "extra_forbidden":
            raise InputError(f"{name} is not an option; there are {', '.join(cls.model_fields)}.")
        raise InputError(f"{name} cannot be {fault['input']!r}: {fault['msg'].replace('Input', 'it')}.")


def described(metavar: str, text: str, default: Any = None, **limits: Any) -> Any:
    """A field, with the placeholder and the sentence that --help shows. A default of ... is required."""
    return Field(default, title=metavar, description=text, **limits)


def _several(value: Any) -> list[str]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = [] if value is None else [value]
    return [str(each) for each in value]


Texts = Annotated[list[str], BeforeValidator(_several)]  # one name or label, or several
