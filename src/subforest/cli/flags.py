"""Makes a command's arguments and flags from the fields of its spec."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, Literal, get_args, get_origin

import typer
import typer.core
from pydantic.fields import FieldInfo

from subforest.cohort.options import DESIGN_ROLES, CohortOptions, TableOptions, VisitOptions
from subforest.core.errors import InputError
from subforest.core.phrases import option
from subforest.core.spec import Spec

_DESIGN = (*DESIGN_ROLES, "cohort_size", "id", "allow_repeats")
# The headings of the help, with the options under each. An option goes under the last that lists it.
_HEADINGS = {
    "Follow-up and outcome": CohortOptions.model_fields,
    "Delayed entry, sampling and clusters": _DESIGN,
    "Visits and landmarks": ("landmark", "at", "plot", *VisitOptions.model_fields),
    "Covariates": ("covariates", "exclude", "keep", "categorical"),
    "How the file is written": TableOptions.model_fields,
}


class WithHeadings(typer.core.TyperCommand):
    """A command whose help sets the options for reading a cohort apart from its own."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        heading_of = {name: heading for heading, names in _HEADINGS.items() for name in names}
        if not any(parameter.name == "status" for parameter in self.params):
            heading_of.pop("id")  # all that it does there is to label the results
        sections: dict[str, list] = {heading: [] for heading in ("Arguments", "Options", *_HEADINGS)}
        for parameter in self.get_params(ctx):
            own = "Arguments" if parameter.param_type_name == "argument" else "Options"
            sections[heading_of.get(str(parameter.name), own)].append(parameter.get_help_record(ctx))
        for heading in filter(sections.get, sections):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


def with_flags(run: Callable[[Any], None], *arguments: str) -> Callable[..., None]:
    """Make a Typer command of a function that takes a spec. The fields in `arguments` are positional."""
    spec = run.__annotations__["spec"]

    def command(**given: Any) -> None:
        run(spec.of(**_values(spec, given)))

    parameters = [each for name, field in _fields(spec) for each in _parameters(name, field, arguments)]
    command.__doc__, command.__signature__ = run.__doc__, inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _fields(spec: type[Spec]) -> list[tuple[str, FieldInfo]]:
    """The fields in the order of the help: required ones and the times first, and shared ones last."""
    sharing = {
        name: sum(name in getattr(base, "model_fields", ()) for base in spec.__mro__)
        for name in spec.model_fields
    }
    sharing |= {"horizon": 0, "window": 0}
    return sorted(spec.model_fields.items(), key=lambda item: (not item[1].is_required(), sharing[item[0]]))


def _parameters(name: str, field: FieldInfo, arguments: tuple[str, ...]) -> Iterator[inspect.Parameter]:
    """A spec within a spec adds its own flags, and a switch if it is optional. Pydantic reads the values."""
    inner = _inner(field)
    if not (inner and field.is_required()):
        is_list = any(get_origin(part) is list for part in _parts(field.annotation))
        kind: Any = bool if not field.title else list[str] if is_list else str
        flag = "--" + name.strip("_").replace("_", "-")  # `copy_` avoids a name that pydantic has
        shown: dict[str, Any] = {
            "metavar": field.title or None,
            "help": field.description,
            "show_default": False,
        }
        about = typer.Argument(..., **shown) if name in arguments else typer.Option(None, flag, **shown)
        yield inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=about, annotation=kind)
    for key, part in _fields(inner) if inner else ():
        yield from _parameters(key, part, ())


def _values(spec: type[Spec], given: dict[str, Any]) -> dict[str, Any]:
    values = {}
    for name, field in spec.model_fields.items():
        if inner := _inner(field):
            parts = _values(inner, given)
            if field.is_required() or given[name]:
                values[name] = parts
            elif parts:
                raise InputError(f"{option(next(iter(parts)))} goes with {option(name)}.")
        elif (value := given[name]) not in (None, False, []):
            is_choice = field.title and any(get_origin(part) is Literal for part in _parts(field.annotation))
            values[name] = _lower(value) if is_choice else value
    return values


def _lower(value: str | list[str]) -> Any:
    return value.lower() if isinstance(value, str) else [each.lower() for each in value]


def _inner(field: FieldInfo) -> type[Spec] | None:
    specs = (part for part in _parts(field.annotation) if isinstance(part, type) and issubclass(part, Spec))
    return next(specs, None)


def _parts(annotation: Any) -> list[Any]:
    """A type and all the types within it."""
    return [annotation, *(part for inner in get_args(annotation) for part in _parts(inner))]
