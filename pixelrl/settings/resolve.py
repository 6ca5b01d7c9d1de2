"""From what the user gave to a whole, checked Config."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pixelrl.errors import InputError, unknown
from pixelrl.settings.agents import (
    AGENTS,
    FIELDS,
    agent_settings,
    auxiliary_names,
    auxiliary_settings,
    built_in_relative,
    owners,
)
from pixelrl.settings.config import Config, Experiment
from pixelrl.settings.conversion import explain, flag, typed
from pixelrl.settings.fields import Settings
from pixelrl.settings.options import AUXILIARIES, MOST_UPDATES_PER_STEP, OffPolicySettings
from pixelrl.settings.presets import IMPLIED, PRESETS, Preset, Values
from pixelrl.settings.tasks import parse_task

PLAIN: Values = {name: field.default for name, field in FIELDS.items()}
OPERATIONAL = Config.model_fields.keys() - Experiment.model_fields.keys()


def _groups(values: Values) -> list[type[Settings]]:
    """The classes that declare this run's options. This imports a user's."""
    groups = [agent_settings(str(values.get("agent", PLAIN["agent"])))]
    if issubclass(groups[0], OffPolicySettings):
        groups += map(auxiliary_settings, auxiliary_names(str(values.get("auxiliary", PLAIN["auxiliary"]))))
    return groups


@cache
def _names(*groups: type[Settings]) -> dict[str, None]:
    return {name: None for fields in (Config.model_fields, *(g.model_fields for g in groups)) for name in fields}


def setting_names(values: Values) -> set[str]:
    """The settings of a run with this agent and these auxiliary losses."""
    return set(_names(*_groups(values)))


def _own_values(group: type[Settings], values: Values) -> Values:
    """The settings that a user's class adds, checked, and then as text in one spelling."""
    if not (names := [name for name in group.model_fields if name not in FIELDS]):
        return {}
    try:
        checked = group.model_validate({name: values[name] for name in group.model_fields if name in values})
    except ValidationError as error:
        raise InputError(explain(error)) from None
    return {name: str(getattr(checked, name)) for name in names}


def _refuse_foreign(given: Values, values: Values, names: set[str]) -> None:
    for name in given.keys() - names:
        if name not in FIELDS:
            raise unknown("setting", name, [*FIELDS, *names])
        if given[name] == PLAIN[name]:
            continue  # which does nothing, and asks for nothing
        if "auxiliary" in names and (losses := [k for k, group in AUXILIARIES.items() if name in group.model_fields]):
            raise InputError(f"{flag(name)} needs --auxiliary {losses[0]}. To have several, join them with +.")
        raise InputError(
            f"{flag(name)} is not an option of {values['agent']}."
            f" Leave it out, or choose one of: {', '.join(owners(name))}."
        )


def _config(values: Values, groups: list[type[Settings]]) -> Config:
    return Config.model_construct(**{name: values[name] for name in _names(*groups)})


def with_defaults(given: Values, presets: Mapping[str, Preset] = PRESETS) -> Values:
    """Later wins: the agent, the preset, the preset for the task, the preset for the agent, `given`."""
    asked = PLAIN | given
    preset = presets[asked["preset"]]
    relative = built_in_relative((PLAIN | preset.settings | given)["agent"])
    values = PLAIN | (AGENTS[relative].defaults if relative else {}) | preset.settings
    for pattern, settings in preset.tasks.items():
        if fnmatchcase(asked["task"], pattern):
            values |= settings
    values |= preset.agents.get(relative, {})
    if "prediction" in auxiliary_names(given.get("auxiliary", "")):
        values["prediction_weight"] = values["prediction_weight"] or 1.0  # asked for, under a preset that has it off
    if "action_repeat" in given and preset.frames_per_update and not parse_task(asked["task"]).is_gymnasium:
        values["updates_per_step"] = min(given["action_repeat"] / preset.frames_per_update, MOST_UPDATES_PER_STEP)
    values |= given
    for (cause, trigger), implied in IMPLIED.items():
        if values[cause] == trigger:
            values |= {name: value for name, value in implied.items() if name not in given}
    return values


def settled(given: Values, presets: Mapping[str, Preset] = PRESETS) -> Values:
    """The values that such a run would have, whether or not they go together. An option that it lacks does nothing."""
    values = with_defaults(given, presets)
    names = setting_names(values)
    own = {name: text for group in _groups(values) for name, text in _own_values(group, values).items()}
    return PLAIN | given | {name: values[name] for name in names if name in values} | own


def resolve(given: Mapping[str, Any], presets: Mapping[str, Preset] = PRESETS) -> Config:
    given = typed(given)
    values = with_defaults(given, presets)
    groups = _groups(values)
    _refuse_foreign(given, values, setting_names(values))
    for (cause, trigger), implied in IMPLIED.items():
        for name, value in implied.items() if values[cause] == trigger else ():
            if values[name] != value:
                raise InputError(f"{flag(name)} {given[name]} does not go with {flag(cause)} {trigger}. Change one.")
    for group in groups:
        values |= _own_values(group, values)
    config = _config(values, groups)
    _check_together(config)
    wanted = "strong_aug" in presets[config.preset].settings and "strong_aug" not in given
    if wanted and config.strong_view == "none":
        raise InputError(
            f"--preset {config.preset} adds a strong view, which needs a replay and a critic that sees pixels."
            " Use --preset fast, or leave out --agent, --obs and --state-critic."
        )
    return config


def as_stored(stored: Mapping[str, Any]) -> Config:
    """A stored config, as it was resolved then: today's presets have no say. This imports nothing."""
    given = typed(stored)
    values = PLAIN | given
    if any(":" in values[name] for name in ("agent", "auxiliary")):
        return Config.model_construct(**given)  # which classes it has cannot be known, so it has what it lists
    _refuse_foreign({name: value for name, value in given.items() if name not in FIELDS}, values, set(FIELDS))
    return _config(values, _groups(values))


def _check_together(config: Config) -> None:
    values = PLAIN | config.options
    if values["drop_quantiles"] >= values["quantiles"]:
        raise InputError(
            f"--drop-quantiles {values['drop_quantiles']} must be less than --quantiles {values['quantiles']}."
        )
    for name in ("eval_shifts", "train_shift"):
        if config.parsed_task.is_gymnasium and getattr(config, name) != "none":
            raise InputError(f"Visual shifts change a Control Suite scene. Leave out {flag(name)} for this task.")
    config.check_environment()
    if config.envs == 1 and config.env_timeout != PLAIN["env_timeout"]:
        raise InputError("--env-timeout is for worker processes. Add --envs 2, or leave it out.")
    if (config.obs == "state" or values["state_critic"]) and values["auxiliary"] not in ("prediction", "none"):
        raise InputError(
            f"--auxiliary {values['auxiliary']} needs a critic that sees pixels."
            " Leave out it, or --obs and --state-critic."
        )
    if "curl" in auxiliary_names(values["auxiliary"]) and config.views < 2:
        raise InputError("--auxiliary curl compares two views of each observation. Give --views 2.")


def refuse_changes(old: Mapping[str, Any], new: Mapping[str, Any], run: Path) -> None:
    shared = (name for name in old if name in new and name not in OPERATIONAL)
    if changes := "".join(f"  {name}: {old[name]} -> {new[name]}\n" for name in shared if old[name] != new[name]):
        raise InputError(f"{run} was started with other settings:\n{changes}Restore them, or use a new --out.")
