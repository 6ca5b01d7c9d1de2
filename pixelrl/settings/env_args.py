"""Arguments for an environment's constructor, written as `camera_name=corner2,width=64`."""

from collections.abc import Mapping
from typing import Any

from pixelrl.errors import InputError, shorten
from pixelrl.settings.expression import VALUE, Value, canonical, parse


def parse_env_args(text: str) -> dict[str, Value]:
    """They are written as an augmentation's are."""
    try:
        call, *more = parse(f"env({text})")
        if not more and not call.branches:
            return call.settings
    except InputError:
        pass
    raise InputError(
        f"Cannot read --env-args {shorten(text)}. Write them like camera_name=corner2,width=64: each value is a number,"
        " true, false or text, in quotes if it has a space or a comma."
    )


def canonical_env_args(text: str) -> str:
    return canonical(f"env({text})")[len("env(") : -1] if parse_env_args(text) else ""


def env_args_text(arguments: Mapping[Any, Any]) -> str:
    def written(value: Any) -> str:
        if not isinstance(value, bool | int | float | str):
            raise InputError(f"In env_args, {shorten(value)} must be a number, true, false or text.")
        return str(value) if VALUE.fullmatch(str(value)) else f'"{value}"'

    return ",".join(f"{key}={written(value)}" for key, value in arguments.items())
