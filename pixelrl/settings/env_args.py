"""Arguments for an environment's constructor, written as `camera_name=corner2,config={lanes: 3, size: (64, 64)}`."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pixelrl.errors import InputError, shorten

# Text in quotes, which has no escapes, or a bare word. As in YAML, a colon ends a word only if a space follows.
WORD = re.compile(r""""[^"]*"|'[^']*'|[^][(){}\s,"'=:]+(?::+[^][(){}\s,"'=:]+)*""")
CONSTANTS = {"true": True, "false": False, "null": None}


def _scalar(word: str) -> Any:
    if word[0] in "\"'":
        return word[1:-1]
    for number in (int, float):
        with suppress(ValueError):
            return number(word)
    return CONSTANTS.get(word.lower(), word)


def _read(text: str) -> Any:
    """Python's parser reads the brackets, while each word's place is held by its number. Raises ValueError."""
    words: list[str] = []

    def place_holder(match: re.Match[str]) -> str:
        words.append(match[0])
        return f" {len(words) - 1} "

    def filled(node: Any) -> Any:
        if isinstance(node, int):
            return _scalar(words[node])
        if isinstance(node, list | tuple):
            return type(node)(map(filled, node))
        mapping = {filled(key): filled(value) for key, value in dict(node).items()}
        if len(mapping) < len(node):
            raise ValueError("a name is given twice")
        return mapping

    try:
        return filled(ast.literal_eval(WORD.sub(place_holder, text).replace("=", ":")))
    except (SyntaxError, TypeError) as error:
        raise ValueError(text) from error


def _written(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_written(key)}: {_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_written, value)) + "]"
    if isinstance(value, tuple):
        return "(" + ",".join(map(_written, value)) + (",)" if len(value) == 1 else ")")
    if isinstance(value, str):
        return f"'{value}'" if '"' in value else f'"{value}"'
    if isinstance(value, int | float):
        return str(value).lower()
    if value is None:
        return "null"
    raise InputError(f"In env_args, {shorten(value)} must be a number, true, false, null, text, a list or a mapping.")


def _with_text_read(value: Any) -> Any:
    """A file gives every value as text. What is spelt like a number, a constant or a tuple becomes one."""
    if isinstance(value, Mapping):
        return {_with_text_read(key): _with_text_read(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_with_text_read(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, str) and (WORD.fullmatch(value) or re.fullmatch(r"\(.*,.*\)", value)):
        with suppress(ValueError):
            return _read(value)
    return value


def parse_env_args(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        given = _read("{" + text + "}")
        if isinstance(given, dict):
            arguments = {str(name).replace("-", "_"): value for name, value in given.items()}
            if len(arguments) == len(given) and all(name.isidentifier() for name in arguments):
                return arguments
    raise InputError(
        f"Cannot read --env-args {shorten(text)}. Write them like width=64,config={{type: grey, size: [8, 8]}}."
        " Name each once, and put text in quotes if it has a space, a comma or a bracket."
    )


def canonical_env_args(text: str) -> str:
    return ",".join(f"{name}={_written(value)}" for name, value in sorted(parse_env_args(text).items()))


def env_args_text(arguments: Mapping[Any, Any]) -> str:
    return ",".join(f"{name}={_written(_with_text_read(value))}" for name, value in arguments.items())
