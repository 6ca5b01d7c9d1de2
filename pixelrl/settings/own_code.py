"""The settings that name a user's code. Opening a run imports none of it unasked."""

from pixelrl.errors import InputError, shorten
from pixelrl.settings.agents import PLAIN
from pixelrl.settings.config import Config
from pixelrl.settings.expression import parse, walk

CLASS_SETTINGS = ("agent", "auxiliary", "encoder")


def imports(config: Config) -> dict[str, str]:
    """For each setting that would import a module of the user's choice, what it names."""
    values = PLAIN | config.experiment()
    named = {name: values[name] for name in CLASS_SETTINGS if ":" in values[name]}
    if config.parsed_task.module:
        named["task"] = config.task
    for name in ("aug", "strong_aug"):
        if any(call.is_own_code for call in walk(parse(values[name]))):
            named[name] = values[name]
    return named


def refuse_imports(config: Config, *settings: str) -> None:
    for name, value in imports(config).items():
        if name in settings:
            raise InputError(
                f"This run's {name} is {shorten(value)}, and importing that runs its code."
                " If you trust it, add --allow-imports (allow_imports=True in Python)."
            )
