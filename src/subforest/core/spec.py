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
        extra="forbid",
        frozen=True,
        defer_build=True,
        populate_by_name=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )

    @classmethod
    def of(cls, /, **values: Any) -> Self:
        """The spec with these values, or an error that names the first bad one."""
        try:
            return cls(**values)
        except ValidationError as error:
            fault = error.errors()[0]
        path = [str(key) for key in fault["loc"] if "[" not in str(key) and key not in _TYPE_NAMES]
        if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
            raise InputError(cls._placed(path, str(cause)), cause.code)
        if fault["type"] == "extra_forbidden":
            allowed = ", ".join(_keys(cls, path[:-1]))
            raise InputError(f"{cls._named(path)} is not an option; there are {allowed}.")
        if fault["type"] == "missing":
            raise InputError(f"{cls._named(path)} is needed.")
        reason = fault["msg"].replace("Input", "it").replace("Value error, ", "")
        raise InputError(f"{cls._named(path)} cannot be {fault['input']!r}: {reason[0].lower()}{reason[1:]}.")

    @classmethod
    def _named(cls, path: list[str]) -> str:
        return option([key for key in path if not key.isdigit()][-1])

    @classmethod
    def _placed(cls, path: list[str], message: str) -> str:
        return message


_TYPE_NAMES = ("bool", "int", "str")  # pydantic puts a union's member into the path of an error


def _keys(spec: type[Spec], path: list[str]) -> list[str]:
    """The keys that are allowed at the end of a path through nested specs."""
    schema = place = spec.model_json_schema()
    for key in [*path, None]:
        place = place.get("anyOf", [place])[0]
        place = schema["$defs"][place["$ref"].rpartition("/")[2]] if "$ref" in place else place
        if key is not None:
            place = place["properties"][key] if "properties" in place else place["additionalProperties"]
    return list(place["properties"])


def described(metavar: str, text: str, default: Any = None, **limits: Any) -> Any:
    """A field, with the placeholder and the sentence that --help shows. A default of ... is required.

    An `alias` is the field's key in the config, where that differs from the flag.
    """
    return Field(default, title=metavar, description=text, **limits)


def several(value: Any) -> list[str]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = [] if value is None else [value]
    return [str(each) for each in value]


Texts = Annotated[list[str], BeforeValidator(several)]  # one name or label, or several
