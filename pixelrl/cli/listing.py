"""The tables of `pixelrl list`. docs/settings.md is made from the same rows."""

from typing import get_args

from pixelrl.settings.agents import AGENTS, FIELDS, owners
from pixelrl.settings.conversion import flag
from pixelrl.settings.presets import PRESETS
from pixelrl.settings.resolve import OPERATIONAL, with_defaults
from pixelrl.settings.tasks import BUILT_IN_TASKS
from pixelrl.settings.visual_shifts import SHIFTS
from pixelrl.support.terminal import print_table

SETTING_COLUMNS = ("flag", "fast", "standard", "values", "meaning")
BOUNDS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}


def setting_rows() -> list[tuple[str, ...]]:
    """Defaults are those of cartpole-swingup, with the first agent that has the setting."""
    rows = []
    for name, field in FIELDS.items():
        agents = owners(name)
        defaults = [with_defaults({"preset": preset, "agent": agents[0]})[name] for preset in ("fast", "standard")]
        limits = [(sign, getattr(rule, key, None)) for rule in field.metadata for key, sign in BOUNDS.items()]
        values = get_args(field.annotation) or [f"{sign} {limit:,}" for sign, limit in limits if limit is not None]
        others = [agent for agent in AGENTS if agent not in agents]
        scope = f" For {', '.join(agents)}." if len(agents) <= len(others) else f" Not for {', '.join(others)}."
        meaning = f"{field.description}{scope * bool(others)}{' Operational.' * (name in OPERATIONAL)}"
        shown = (str(value).lower() if isinstance(value, bool) else str(value) for value in defaults)
        rows.append((flag(name), *shown, ", ".join(values), meaning))
    return rows


def augmentation_rows() -> list[tuple[str, str, str]]:
    from pixelrl.augment.compose import CATALOGUE, builtin

    rows = [(name, ", ".join([*builtin(name).model_fields, "p"]), str(builtin(name).__doc__)) for name in CATALOGUE]
    theirs = ("kornia:NAME", "kornia's, p", "Any of kornia's image augmentations, such as kornia:RandomPerspective.")
    return [("none", "", "Leave the frames as they are."), *rows, theirs]


def print_lists(what: str | None) -> None:
    if what in (None, "tasks"):
        print("\n".join(BUILT_IN_TASKS))
    if what in (None, "agents"):
        print_table(("agent", "what it is"), [(name, kind.summary) for name, kind in AGENTS.items()])
    if what in (None, "presets"):
        print_table(("preset", "what it is for"), [(name, preset.summary) for name, preset in PRESETS.items()])
    if what in (None, "augmentations"):
        print_table(("augmentation", "arguments", "what it does"), augmentation_rows())
    if what in (None, "shifts"):
        print_table(("shift", "what changes"), SHIFTS.items())
    if what == "settings":
        print_table(SETTING_COLUMNS, setting_rows())
