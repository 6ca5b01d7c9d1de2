"""From what the user gave to a whole, checked Config."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from pixelrl.errors import InputError, shorten, unknown
from pixelrl.settings.agents import AGENTS, OPTIONS
from pixelrl.settings.config import Config, Experiment
from pixelrl.settings.expression import parse, walk
from pixelrl.settings.presets import IMPLIED, PRESETS, Settings
from pixelrl.settings.tasks import GYM_PREFIX


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def key_name(key: str) -> str:
    return re.sub(r"[-\s]", "_", key.strip().lstrip("-")).lower()


def _as_text(name: str, value: Any) -> str:
    if name == "eval_shifts" and isinstance(value, list | tuple):
        return ",".join(map(str, value))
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


def explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        return str(cause)
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{'.'.join(map(str, problem['loc']))} cannot be {shorten(problem['input'])}: {reason}."


def typed(given: Mapping[str, Any]) -> Settings:
    """The same settings under their own names, each converted by its declared type."""
    texts: dict[str, str] = {}
    for key, value in given.items():
        name = key_name(str(key))
        if name not in Config.model_fields:
            raise unknown("setting", name, Config.model_fields)
        if name in texts:
            raise InputError(f"{name} is given twice. Keep one.")
        texts[name] = _as_text(name, value).strip()
        choices = get_args(Config.model_fields[name].annotation)
        if choices and texts[name].lower() not in choices:
            raise unknown(f"value of {name}", texts[name], choices)
    for name, table in (("agent", AGENTS), ("preset", PRESETS)):
        if name in texts:
            texts[name] = _choose(name, texts[name], table)
    try:
        return Config.model_validate(texts).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def resolve(given: Mapping[str, Any]) -> Config:
    """Later wins: the agent, the preset, the preset for the agent, the preset for the task, `given`."""
    given = typed(given)
    plain = Config()
    preset = PRESETS[given.get("preset", plain.preset)]
    agent: str = given.get("agent") or preset.settings.get("agent", plain.agent)
    values = AGENTS[agent].defaults | preset.settings | preset.agents.get(agent, {})
    for pattern, settings in preset.tasks.items():
        if fnmatchcase(given.get("task", plain.task), pattern):
            values |= settings
    values = plain.model_dump() | values | given

    for name in sorted(OPTIONS - AGENTS[agent].options):
        values[name] = getattr(plain, name)
        if given.get(name, values[name]) != values[name]:
            owners = ", ".join(other for other, kind in AGENTS.items() if name in kind.options)
            raise InputError(f"{flag(name)} is not an option of {agent}. Leave it out, or choose one of: {owners}.")
    for (cause, trigger), implied in IMPLIED.items():
        if values[cause] == trigger:
            for name, value in implied.items():
                if given.get(name, value) != value:
                    raise InputError(
                        f"{flag(name)} {given[name]} does not go with {flag(cause)} {trigger}. Change one."
                    )
            values |= implied

    config = Config(**values)
    _check_together(config)
    return config


def _check_together(config: Config) -> None:
    if config.drop_quantiles >= config.quantiles:
        raise InputError(f"--drop-quantiles {config.drop_quantiles} must be less than --quantiles {config.quantiles}.")
    if ":" in config.task and config.eval_shifts != "none":
        raise InputError("Visual shifts change a Control Suite scene. Leave out --eval-shifts for this task.")


def applicable(config: Config) -> Settings:
    """The settings that this agent has."""
    return config.model_dump(exclude=set(OPTIONS - config.kind.options))


def refuse_changes(old: Mapping[str, Any], new: Mapping[str, Any], run: Path) -> None:
    shared = (name for name in Experiment.model_fields if name in old and name in new)
    if changes := "".join(f"  {name}: {old[name]} -> {new[name]}\n" for name in shared if old[name] != new[name]):
        raise InputError(f"{run} was started with other settings:\n{changes}Restore them, or use a new --out.")


def imports(config: Config) -> dict[str, str]:
    """For each setting that would import a module of the user's choice, what it names."""
    named = {"encoder": config.encoder} if ":" in config.encoder else {}
    if config.task.startswith(GYM_PREFIX) and config.task.count(":") > 1:
        named["task"] = config.task
    for name in ("aug", "strong_aug"):
        if any(":" in call.name for call in walk(parse(getattr(config, name)))):
            named[name] = getattr(config, name)
    return named


def refuse_imports(config: Config, *settings: str) -> None:
    for name, value in imports(config).items():
        if name in settings:
            raise InputError(
                f"This run's {name} is {shorten(value)}, and importing that runs its code."
                " If you trust it, add --allow-imports (allow_imports=True in Python)."
            )
