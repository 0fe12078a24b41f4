"""Checking plain values from a config or a checkpoint against the code that will use them."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Self, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from detlab.errors import DetlabError, suggest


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


def checked_options(function: Callable[..., Any], options: Mapping[str, Any], section: str) -> dict[str, Any]:
    """Check `options` against the keyword-only parameters of `function`, which are what users may set."""
    parameters = inspect.signature(function).parameters.values()
    settable = {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY}
    hints = get_type_hints(function.__init__ if inspect.isclass(function) else function, include_extras=True)
    checked = {}
    for name, value in options.items():
        if name not in settable:
            raise DetlabError(_unknown(section, name, settable))
        try:
            checked[name] = TypeAdapter(hints.get(name, Any)).validate_python(value)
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
    return f"'{prefix}{name}' is not a setting here; {suggest(prefix + name, (prefix + key for key in known))}"


def _invalid(key: str, error: ValidationError) -> str:
    problem = error.errors()[0]
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{key}={problem['input']} is not valid: {reason}."
