"""A grid's keys such as `aug.pad` and `strong-aug.overlay.alpha`, which set one argument in an augmentation."""

from collections.abc import Mapping
from typing import Any

from pixelrl.augment.compose import arguments_of
from pixelrl.errors import InputError, shorten, unknown
from pixelrl.settings.conversion import key_name
from pixelrl.settings.expression import Call, Value, canonical, parse, read_value, walk, written, written_value
from pixelrl.settings.presets import Preset, Values
from pixelrl.settings.resolve import with_defaults


def is_argument(key: str) -> bool:
    return key_name(key).startswith(("aug.", "strong_aug."))


def argument_value(key: str, value: Any) -> Value:
    """From what a file holds: a text, or a list for a range."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = f"({','.join(value)})"
    if not isinstance(value, str) or not value.strip() or (value[0] in "\"'" and value[0] != value[-1]):
        raise InputError(f"{key} cannot be {shorten(value)}. Give a number, a word, or a range such as [0.8, 1.2].")
    read = read_value(value.strip())
    return written_value(read) if isinstance(read, tuple) else read  # a range is one text in names and tables


def _short_name(call: Call) -> str:
    return call.name.rpartition(":")[2]


def _set(expression: str, key: str, value: Value) -> str:
    setting, _, rest = key.partition(".")
    named, _, argument = rest.rpartition(".")
    parsed = parse(expression)
    calls = [call for call in walk(parsed) if call.name != "none"]
    if not calls:
        raise InputError(
            f"{key} has nothing to set, as {setting} is none. Give this arm an augmentation, or exclude it."
            " For a baseline, list a strength of 0."
        )
    if named and not (calls := [c for c in calls if named in (key_name(c.name), key_name(_short_name(c)))]):
        raise unknown(f"augmentation in {key}:", named, dict.fromkeys(map(_short_name, walk(parsed))))

    # A grid's keys are read in lower case, and a class's arguments need not be.
    taken = {
        call.name: {each.lower(): each for each in ("p", *arguments_of(call.name), *call.settings)} for call in calls
    }
    if not (calls := [call for call in calls if argument in taken[call.name]]):
        choices = dict.fromkeys(each for arguments in taken.values() for each in arguments.values())
        raise unknown(f"argument of {expression} in {key}:", argument, choices)
    if len({call.name for call in calls}) > 1:
        keys = dict.fromkeys(f"{setting}.{_short_name(call)}.{argument}" for call in calls)
        raise InputError(f"Several parts of {shorten(expression)} take {argument}. Write {' or '.join(keys)}.")
    for call in calls:
        call.settings[taken[call.name][argument]] = read_value(value) if isinstance(value, str) and value else value
    return canonical(written(parsed))


def with_arguments_set(given: Values, presets: Mapping[str, Preset]) -> Values:
    """The same settings without such keys. Each is written into the run's expression, which may be its preset's."""
    settings = {key: value for key, value in given.items() if not is_argument(key)}
    for key in filter(is_argument, given):
        setting = key.partition(".")[0]
        settings[setting] = _set(with_defaults(settings, presets)[setting], key, given[key])
    return settings
