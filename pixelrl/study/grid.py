"""From a grid file to its list of runs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from pixelrl.errors import InputError, shorten, unknown
from pixelrl.settings.config import Config, Experiment
from pixelrl.settings.files import read_mapping
from pixelrl.settings.presets import IMPLIED, Settings
from pixelrl.settings.resolve import key_name, resolve, typed
from pixelrl.settings.tasks import canonical_task

SECTIONS = {"base": dict, "grid": dict, "arms": dict, "tasks": dict, "exclude": list}
MAX_RUNS = 10_000
SELF_EXPLAINING = ("aug", "agent", "preset")


@dataclass(frozen=True)
class Cell:
    arm: str
    config: Config


@dataclass(frozen=True)
class Grid:
    cells: list[Cell]
    identifying: tuple[str, ...]
    """The settings that tell runs apart: the experiment's, and any operational one that the grid varies."""

    def identity(self, config: Config) -> tuple[Any, ...]:
        return tuple(getattr(config, name) for name in self.identifying)


def arm_label(values: Settings, name: str = "") -> str:
    parts = [str(v) if k in SELF_EXPLAINING else f"{k}={v}" for k, v in values.items() if k not in ("task", "seed")]
    return ", ".join(filter(None, [name, *parts])) or "default"


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if value != "" and not isinstance(value, dict):
        raise InputError(f"{where} must hold `name: value` pairs, and is {shorten(value)}.")
    return value or {}


def _settings(value: Any, where: str) -> Settings:
    mapping = _mapping(value, where)
    try:
        return typed(mapping)
    except InputError as error:
        raise InputError(f"In {where}: {error}") from None


def _rejoined(values: list[Any]) -> list[Any]:
    """In [a, oneof(b, c)] YAML also splits at the comma inside the brackets."""
    joined: list[Any] = []
    for value in values:
        if joined and isinstance(value, str) and str(joined[-1]).count("(") > str(joined[-1]).count(")"):
            joined[-1] += "," + value
        else:
            joined.append(value)
    return joined


def _axis(key: str, values: Any, where: str) -> list[Any]:
    listed = _rejoined(values) if isinstance(values, list) else [values]
    if not listed:
        raise InputError(f"In {where}: {key} lists nothing. Give it a value, or leave it out.")
    return [_settings({key: value}, where)[key_name(key)] for value in listed]


def _exclusion(rule: Any, arms: list[str]) -> dict[str, list[Any]]:
    allowed = {}
    for key, values in _mapping(rule, "Each entry of exclude").items():
        if key_name(key) == "arm":
            allowed["arm"] = values if isinstance(values, list) else [values]
            for name in allowed["arm"]:
                if name not in arms:
                    raise unknown("arm in exclude", str(name), arms)
        else:
            allowed[key_name(key)] = _axis(key, values, "exclude")
    return allowed


def _for_a_study(given: Settings) -> Config:
    """A preset's second thread speeds up one run by less than a second run beside it would."""
    config = resolve(given)
    return config if "threads" in given else config.model_copy(update={"threads": min(config.threads, 1)})


def _cells(sections: dict[str, Any], axes: dict[str, list[Any]], arms: dict[str, Settings]) -> Iterator[Cell]:
    base = _settings(sections["base"], "base")
    tasks = {canonical_task(task): _settings(each, f"tasks, {task}") for task, each in sections["tasks"].items()}
    exclusions = [_exclusion(rule, list(arms)) for rule in sections["exclude"]]
    unused, unmatched = set(tasks), set(range(len(exclusions)))
    for (name, arm), point in product(arms.items(), product(*axes.values())):
        values = dict(zip(axes, point, strict=True))
        task = (base | values | arm).get("task", Config().task)
        shared = base | tasks.get(task, {})
        if (values | arm).get("obs") == "state":  # a reference arm takes no part in the study's pixels
            shared = {key: value for key, value in shared.items() if key not in IMPLIED["obs", "state"]}
        given = shared | values | arm
        facts = Config().model_dump() | given | {"arm": name}
        matching = {i for i, rule in enumerate(exclusions) if all(facts[k] in listed for k, listed in rule.items())}
        unused.discard(task)
        unmatched -= matching
        if not matching:
            label = arm_label(values, name)
            try:
                yield Cell(label, _for_a_study(given))
            except InputError as error:
                raise InputError(f"In the arm {shorten(label)} on {task}: {error}") from None
    if unused:
        raise InputError(f"tasks overrides {min(unused)}, which the grid does not run. Add it to `task` under grid.")
    if unmatched:
        raise InputError(f"Entry {min(unmatched) + 1} of exclude matches no run. Correct or remove it.")


def read_grid(path: Path) -> Grid:
    sections: dict[str, Any] = {name: kind() for name, kind in SECTIONS.items()}
    for key, value in read_mapping(path).items():
        if (name := key_name(key)) not in SECTIONS:
            raise unknown(f"section in {path.name}:", key, SECTIONS)
        if value:
            sections[name] = (
                _mapping(value, name) if SECTIONS[name] is dict else value if isinstance(value, list) else [value]
            )
    if not any(sections.values()):
        raise InputError(f"{path} is empty. Write, for example: grid: {{aug: [none, shift], seed: [1, 2, 3]}}")

    axes = {key_name(key): _axis(key, values, "grid") for key, values in sections["grid"].items()}
    arms = {name: _settings(each, f"the arm {shorten(name)}") for name, each in sections["arms"].items()} or {"": {}}
    in_arms = {key for arm in arms.values() for key in arm}
    if both := in_arms & axes.keys():
        raise InputError(f"{min(both)} is set both by an arm and under grid. Keep one.")
    if (size := len(arms) * math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise InputError(f"This grid has {size:,} runs, and the limit is {MAX_RUNS:,}. Split it.")

    varied = {*Experiment.model_fields, *axes, *in_arms}
    grid = Grid(list(_cells(sections, axes, arms)), tuple(name for name in Config.model_fields if name in varied))
    if not grid.cells:
        raise InputError("exclude leaves no run. Remove an entry.")
    seen: dict[tuple[Any, ...], Cell] = {}
    for cell in grid.cells:
        if (twin := seen.setdefault(grid.identity(cell.config), cell)) is not cell:
            raise InputError(
                f"{shorten(twin.arm)} and {shorten(cell.arm)} are the same run on {cell.config.task},"
                f" seed {cell.config.seed}. Remove the repeated value or arm."
            )
    return grid
