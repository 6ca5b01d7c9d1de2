"""From a setting as it was typed to its name and its value."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Annotated, Any, get_args

from pydantic import ConfigDict, TypeAdapter, ValidationError

from pixelrl.errors import InputError, shorten, unknown
from pixelrl.settings.agents import AGENTS, FIELDS, RECORDS
from pixelrl.settings.config import Config
from pixelrl.settings.env_args import env_args_text
from pixelrl.settings.fields import names_a_class
from pixelrl.settings.presets import PRESETS, Values

LISTS = ("eval_shifts", "images", "vectors", "camera", "image_range")
NUMBERS = {name for name, field in FIELDS.items() if field.annotation in (int, float)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def key_name(key: str) -> str:
    return re.sub(r"[-\s]", "_", key.strip().lstrip("-")).lower()


def _as_text(name: str, value: Any) -> str:
    if name in LISTS and isinstance(value, list | tuple):
        return ",".join(map(str, value))
    if name == "env_args" and isinstance(value, dict):
        return env_args_text(value)
    if isinstance(value, list | tuple | dict):
        raise InputError(f"{name} takes one value, and got {shorten(value)}. To compare several, use `pixelrl ablate`.")
    if name == "compile":  # YAML writers turn on and off into booleans
        return {"true": "on", "false": "off"}.get(str(value).lower(), str(value))
    return str(value)


def _choose(kind: str, name: str, table: Mapping[str, Any]) -> str:
    for valid in table:
        if re.sub(r"[-_]", "", name.lower()) == valid.replace("-", ""):
            return valid
    raise unknown(kind, name, table)


def explain(error: ValidationError, name: str = "") -> str:
    problem = error.errors()[0]
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        return str(cause)
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{name or '.'.join(map(str, problem['loc']))} cannot be {shorten(problem['input'])}: {reason}."


@cache
def _converter(name: str) -> TypeAdapter[Any]:
    field = Config.model_fields[name] if name in RECORDS else FIELDS[name]
    return TypeAdapter(Annotated[field.annotation, field], config=ConfigDict(allow_inf_nan=False))  # type: ignore[arg-type]


@lru_cache(maxsize=4096)  # a large grid repeats a few values
def _converted(name: str, text: str) -> Any:
    if name == "preset" or (name == "agent" and not names_a_class(text)):
        return _choose(name, text, AGENTS if name == "agent" else PRESETS)
    if name in NUMBERS and "," in text:
        raise InputError(
            f"{name} cannot be {shorten(text)}: a number has no comma. Write one value, such as 64000, 64k or 0.5."
            " To compare several, list them in [brackets] in a grid for `pixelrl ablate`."
        )
    choices = get_args(FIELDS[name].annotation)
    if choices and text.lower() not in choices:
        raise unknown(f"value of {name}", text, choices)
    try:
        return _converter(name).validate_python(text)
    except ValidationError as error:
        raise InputError(explain(error, name)) from None


def _record(name: str, value: Any) -> Any:
    try:
        return _converter(name).validate_python(value)
    except ValidationError:
        raise InputError(
            f"{name} is written by pixelrl, and cannot be {shorten(value)}. Restore or remove it."
        ) from None


def typed(given: Mapping[str, Any]) -> Values:
    """The same settings under their own names, each converted by its declared type.

    Other names may be those of a user's class. They stay text, for `resolve` to judge.
    """
    values: Values = {}
    for key, value in given.items():
        if (name := key_name(str(key))) in values:
            raise InputError(f"{name} is given twice. Keep one.")
        if name in RECORDS:
            values[name] = _record(name, value)
        else:
            text = _as_text(name, value).strip()
            values[name] = _converted(name, text) if name in FIELDS else text
    return values
