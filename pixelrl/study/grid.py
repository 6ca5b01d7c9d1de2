"""From a grid file to its list of runs."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, pairwise, product
from pathlib import Path
from typing import Any

from pixelrl.errors import InputError, shorten, unknown
from pixelrl.settings.agents import FIELDS, PLAIN
from pixelrl.settings.budget import refuse_budget_without_update
from pixelrl.settings.config import Config
from pixelrl.settings.conversion import NUMBERS, key_name, typed
from pixelrl.settings.files import read_mapping
from pixelrl.settings.labels import arm_label
from pixelrl.settings.presets import IMPLIED, PRESETS, Preset, Values
from pixelrl.settings.resolve import OPERATIONAL, resolve, setting_names, settled
from pixelrl.settings.tasks import canonical_task
from pixelrl.study.arguments import argument_value, is_argument, with_arguments_set

SECTIONS = {"base": dict, "grid": dict, "arms": dict, "tasks": dict, "exclude": list}
MAX_RUNS = 10_000
ZERO_PADDED = re.compile(r"0\d+")


@dataclass(frozen=True)
class Cell:
    arm: str
    config: Config
    section: str = ""
    """The name of its entry under `arms`."""
    point: Values = field(default_factory=dict)
    """Its value on each axis but the task and the seed."""


@dataclass(frozen=True)
class Grid:
    cells: list[Cell]
    varied: tuple[str, ...]
    """The operational settings that the grid varies."""

    @property
    def machines(self) -> set[str]:
        """The tasks that are real machines, as some cell drives them by the clock. Only a run may open one."""
        return {cell.config.task for cell in self.cells if cell.config.real_time}

    def identity(self, config: Config) -> tuple[Any, ...]:
        """What tells runs apart. A stored run with a cell's identity is that cell's run, and goes on to its budget.

        Schedules count by their values. If a larger budget moves the warm-up or the decay, the stored run would end
        unlike a new seed that had those from its start. So it has another identity, and a new run starts beside it.
        """
        return (*sorted(config.experiment().items()), *(getattr(config, name) for name in self.varied))


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if value != "" and not isinstance(value, dict):
        raise InputError(f"{where} must hold `name: value` pairs, and is {shorten(value)}.")
    return value or {}


def _settings(value: Any, where: str) -> Values:
    mapping = _mapping(value, where)
    for (key, start), (rest, nothing) in pairwise(mapping.items()):
        # YAML reads {frames: 100,000} as frames: 100, and a key 000 without a value.
        if nothing == "" and not key_name(rest).isidentifier():
            raise InputError(
                f"In {where}: between braces, a comma ends the value of {key} at {shorten(start)}."
                " Write a number without commas, and put any other value that has one in quotes."
            )
    try:
        arguments = {key_name(key): argument_value(key, each) for key, each in mapping.items() if is_argument(key)}
        return typed({key: each for key, each in mapping.items() if not is_argument(key)}) | arguments
    except InputError as error:
        raise InputError(f"In {where}: {error}") from None


def _rejoined(values: list[Any]) -> list[Any]:
    """YAML splits [a, oneof(b, c)] at both commas. This joins the pieces of an expression again."""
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
    for before, item in pairwise(map(str, listed)):
        # YAML reads [4,000] as 4 and 000.
        if (
            (key_name(key) in NUMBERS or is_argument(key))
            and ZERO_PADDED.fullmatch(item)
            and not ZERO_PADDED.fullmatch(before)
        ):
            raise InputError(
                f"In {where}: {before},{item} in the list of {key} could be one number or two."
                " Write numbers without commas or leading zeros, such as 4000, 4k or 0.05."
            )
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


def _for_a_study(given: Values, presets: Mapping[str, Preset]) -> Config:
    config = resolve(with_arguments_set(given, presets), presets)
    refuse_budget_without_update(config)
    # A study gains more from a second run beside this one than from the second thread that a preset gives it.
    return config if "threads" in given else config.model_copy(update={"threads": min(config.threads, 1)})


def _excludes(rule: dict[str, list[Any]], arm: str, given: Values, presets: Mapping[str, Preset]) -> bool:
    """Whether a rule matches the values that the run would have, including those that come from its preset."""
    facts = settled(given, presets) | {"arm": arm}

    def spelt_alike(name: str, value: Any) -> Any:
        return value if name in FIELDS or name == "arm" else settled(given | {name: value}, presets)[name]

    return all(name in facts and facts[name] in [spelt_alike(name, v) for v in listed] for name, listed in rule.items())


def _without_pixels(shared: Values) -> Values:
    """For an arm that sees the state: the shared settings, less those of pixels and of their encoder's losses."""
    of_losses = setting_names(shared) - setting_names(shared | {"auxiliary": "none"}) | {"auxiliary"}
    of_pixels = {*IMPLIED["obs", "state"], *of_losses, *filter(is_argument, shared)}
    return {key: value for key, value in shared.items() if key not in of_pixels}


def _cells(
    sections: dict[str, Any], axes: dict[str, list[Any]], arms: dict[str, Values], presets: Mapping[str, Preset]
) -> Iterator[Cell]:
    base = _settings(sections["base"], "base")
    tasks = {canonical_task(task): _settings(each, f"tasks, {task}") for task, each in sections["tasks"].items()}
    exclusions = [_exclusion(rule, list(arms)) for rule in sections["exclude"]]
    unused, unmatched = set(tasks), set(range(len(exclusions)))
    for (name, arm), point in product(arms.items(), product(*axes.values())):
        values = dict(zip(axes, point, strict=True))
        task, label = (PLAIN | base | values | arm)["task"], arm_label(values, name)
        unused.discard(task)
        try:
            shared = base | tasks.get(task, {})
            given = (_without_pixels(shared) if (values | arm).get("obs") == "state" else shared) | values | arm
            matching = {i for i, rule in enumerate(exclusions) if _excludes(rule, name, given, presets)}
            unmatched -= matching
            if not matching:
                on_axes = {key: value for key, value in values.items() if key not in ("task", "seed")}
                yield Cell(label, _for_a_study(given, presets), name, on_axes)
        except InputError as error:
            raise InputError(f"In the arm {shorten(label)} on {task}: {error}") from None
    if unused:
        raise InputError(f"tasks overrides {min(unused)}, which the grid does not run. Add it to `task` under grid.")
    if unmatched:
        number = min(unmatched)
        if misspelt := exclusions[number].keys() - {*FIELDS, *base, *axes, *chain(*arms.values()), "arm"}:
            raise unknown("setting in exclude", min(misspelt), FIELDS)
        raise InputError(f"Entry {number + 1} of exclude matches no run. Correct or remove it.")


def read_grid(path: Path, presets: Mapping[str, Preset] = PRESETS) -> Grid:
    sections: dict[str, Any] = {name: kind() for name, kind in SECTIONS.items()}
    written, _ = read_mapping(path)
    for key, value in written.items():
        if (name := key_name(key)) not in SECTIONS:
            raise unknown(f"section in {path.name}:", key, SECTIONS)
        if value and SECTIONS[name] is dict:
            sections[name] = _mapping(value, name)
        elif value:
            sections[name] = value if isinstance(value, list) else [value]
    if not any(sections.values()):
        raise InputError(f"{path} is empty. Write, for example: grid: {{aug: [none, shift], seed: [1, 2, 3]}}")

    axes = {key_name(key): _axis(key, values, "grid") for key, values in sections["grid"].items()}
    arms = {name: _settings(each, f"the arm {shorten(name)}") for name, each in sections["arms"].items()} or {"": {}}
    in_arms = {key for arm in arms.values() for key in arm}
    if both := in_arms & axes.keys():
        raise InputError(f"{min(both)} is set both by an arm and under grid. Keep one.")
    if (size := len(arms) * math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise InputError(f"This grid has {size:,} runs, and the limit is {MAX_RUNS:,}. Split it.")

    grid = Grid(list(_cells(sections, axes, arms, presets)), tuple(sorted({*axes, *in_arms} & OPERATIONAL)))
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
