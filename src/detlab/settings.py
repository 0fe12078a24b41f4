"""Checking plain values from a config or a checkpoint against the code that will use them."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from detlab.errors import DetlabError, suggest

type Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """A section of the config. A key that nothing reads is an error, so no setting is silently ignored."""

    # Hydra reads `data.val=2017` as a number, and the user means a name.
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str = "") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise DetlabError(_explain(error, cls, section)) from None


def settings_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The keyword-only parameters, which are what users may set.

    A constructor that takes `**options` hands them to its base class, and so has that one's settings too.
    """
    chain = [function]
    if inspect.isclass(function):
        chain = [vars(base)["__init__"] for base in function.__mro__[:-1] if "__init__" in vars(base)]
    settable: dict[str, inspect.Parameter] = {}
    for link in chain:
        parameters = inspect.signature(link).parameters.values()
        hints = get_type_hints(link, include_extras=True)
        for p in parameters:
            if p.kind is p.KEYWORD_ONLY:
                settable.setdefault(p.name, p.replace(annotation=hints.get(p.name, Any)))
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    return settable


def checked_options(function: Callable[..., Any], options: Mapping[str, Any], section: str) -> dict[str, Any]:
    """Check `options` against the settings of `function`."""
    settable = settings_of(function)
    checked = {}
    for name, value in options.items():
        if name not in settable:
            raise DetlabError(_unknown(section, name, settable))
        try:
            checked[name] = TypeAdapter(settable[name].annotation).validate_python(value)
        except ValidationError as error:
            raise DetlabError(_invalid(f"{section}.{name}", error)) from None
    for name, parameter in settable.items():
        if parameter.default is parameter.empty and name not in checked:
            raise DetlabError(f"{section}.{name} has no value; set it.")
    return checked


def _explain(error: ValidationError, model: type[BaseModel], section: str) -> str:
    problem = error.errors()[0]
    path = [section] if section else []
    for step in map(str, problem["loc"]):
        if step not in model.model_fields:
            if problem["type"] == "extra_forbidden":
                return _unknown(".".join(path), step, model.model_fields)
            break
        path.append(step)
        inner = model.model_fields[step].annotation
        if inspect.isclass(inner) and issubclass(inner, BaseModel):
            model = inner
    key = ".".join(path)
    return f"{key} has no value; set it." if problem["type"] == "missing" else _invalid(key, error)


def _unknown(section: str, name: str, known: Mapping[str, Any]) -> str:
    prefix = f"{section}." if section else ""
    return (
        f"'{prefix}{name}' is not a setting here; {suggest(prefix + name, (prefix + key for key in known))}"
    )


def _invalid(key: str, error: ValidationError) -> str:
    problem = error.errors()[0]
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{key}={problem['input']} is not valid: {reason}."
