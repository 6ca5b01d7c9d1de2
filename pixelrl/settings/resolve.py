"""From what the user gave to a whole, checked Config."""

from collections.abc import Iterable, KeysView, Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pixelrl.errors import InputError
from pixelrl.settings import combinations
from pixelrl.settings.agents import (
    AGENTS,
    FIELDS,
    PLAIN,
    RECORDS,
    agent_settings,
    auxiliary_names,
    auxiliary_settings,
    built_in_relative,
)
from pixelrl.settings.budget import fitted_to_budget, limits_in
from pixelrl.settings.config import Config, Experiment
from pixelrl.settings.conversion import explain, typed
from pixelrl.settings.environment import least_side
from pixelrl.settings.fields import Settings
from pixelrl.settings.options import AUXILIARIES, MOST_UPDATES_PER_STEP, OffPolicySettings, feed_of
from pixelrl.settings.presets import PRESETS, Preset, Values, implied_by, opened_as
from pixelrl.settings.tasks import parse_task
from pixelrl.settings.visual_shifts import GB_EPISODES, GB_MODES, parse_shifts

OPERATIONAL = Config.model_fields.keys() - Experiment.model_fields.keys()
TRAINED_TEMPERATURE = 0.005
"""The usual start would make a trained policy random again."""
OF_THE_VIEWS = {"aug", "views", "next_obs_aug", "strong_aug", "auxiliary"}


def resolve(given: Mapping[str, Any], presets: Mapping[str, Preset] = PRESETS) -> Config:
    """Convert what was given, fill in the rest, and refuse what does not go together. This imports a user's classes."""
    given = typed(given)
    values = with_defaults(given, presets)
    names = setting_names(values)
    combinations.refuse_unknown(given, names)
    combinations.refuse_unused(given, names, values["agent"])
    combinations.refuse_contradictions(values)
    config = _config(values | _options_of_own_classes(values), names)
    combinations.check_together(config)
    combinations.refuse_preset_without_its_strong_view(config, presets[config.preset], given)
    return config


def with_defaults(given: Values, presets: Mapping[str, Preset] = PRESETS) -> Values:
    """A value for every built-in setting: the given one, or else what the given ones imply, or else the preset's."""
    preset = presets[given.get("preset", PLAIN["preset"])]
    if given.get("demonstrations"):  # they take the place of the random warm-up
        given = {"warmup_frames": 0} | given
    if given.keys() & OF_THE_VIEWS:  # a preset must not end what was asked for
        given = {"aug_until": 0} | given
    if "target_entropy" in given or given.get("lr_decay_frames") == 0:
        given = {"entropy_fall": 0.0} | given
    if given.get("init_from"):
        given = {"temperature": TRAINED_TEMPERATURE} | given
    if any(shift.has(GB_MODES) for shift in parse_shifts(given.get("eval_shifts", ""))):
        given = {"eval_episodes": GB_EPISODES} | given
    values = _preset_values(preset, given) | given
    if "prediction" in auxiliary_names(given.get("auxiliary", "")) and "prediction_weight" not in given:
        values["prediction_weight"] = values["prediction_weight"] or 1.0  # asked for, under a preset that has it off
    if "curl" in auxiliary_names(given.get("auxiliary", "")) and "views" not in given:
        values["views"] = 2
    keeps_pace = preset.frames_per_update and not parse_task(values["task"]).is_gymnasium
    if keeps_pace and "action_repeat" in given and "updates_per_step" not in given:
        values["updates_per_step"] = min(given["action_repeat"] / preset.frames_per_update, MOST_UPDATES_PER_STEP)
    values |= _picture(values, given) | given
    for _, implied in implied_by(values):
        values |= implied | given
    return values | _schedules(preset, values, given)


def _picture(values: Values, given: Values) -> Values:
    """A preset's fovea is for the task's own camera. It and the size that is drawn give way to what was given."""
    drawn, stored = values["render_size"], values["image_size"]
    fovea = given.get("fovea", min(values["fovea"], max(drawn / stored, 1.0)) if values["camera"] == -1 else 1.0)
    return {"fovea": fovea, "render_size": drawn if drawn >= least_side(stored, fovea) else 0}


def _preset_values(preset: Preset, given: Values) -> Values:
    """Later wins: the declared default, the agent's, the preset's, and the preset's for task, budget and agent."""
    asked = PLAIN | preset.settings | given
    agent = built_in_relative(asked["agent"])
    values = PLAIN | (AGENTS[agent].defaults if agent else {}) | preset.settings
    for pattern, settings in preset.tasks.items():
        if fnmatchcase(asked["task"], pattern):
            values |= settings
    if (values | given)["frames"] >= preset.long_run_frames:
        values |= preset.long_run
    return values | preset.opened_tasks.get(opened_as(asked), {}) | preset.agents.get(agent, {})


def _schedules(preset: Preset, values: Values, given: Values) -> Values:
    """The schedules that were not given, fitted to the budget. A stored run brings its own limits for them."""
    limits = {name: values[name] for name in preset.follows_budget} | limits_in(given)
    free = setting_names(values) - given.keys() - {name for _, implied in implied_by(values) for name in implied}
    following = {name: limit for name, limit in limits.items() if name in free}
    return fitted_to_budget(following, values["frames"])


def _option_groups(values: Values) -> list[type[Settings]]:
    """The classes that declare the options of this run's agent and auxiliary losses. This imports a user's."""
    groups = [agent_settings(str(values.get("agent", PLAIN["agent"])))]
    if issubclass(groups[0], OffPolicySettings):
        groups += map(auxiliary_settings, auxiliary_names(str(values.get("auxiliary", PLAIN["auxiliary"]))))
    return groups


def setting_names(values: Values) -> KeysView[str]:
    """The settings of a run with this agent and these auxiliary losses, in the order of their declarations."""
    return _declared_by(Config, *_option_groups(values))


@cache
def _declared_by(*groups: type[Settings]) -> KeysView[str]:
    return dict.fromkeys(name for group in groups for name in group.model_fields).keys()


def _options_of_own_classes(values: Values) -> Values:
    """The settings that a user's classes add. Each is checked by its class, and kept as text in one spelling."""
    options: Values = {}
    for group in _option_groups(values):
        if own := [name for name in group.model_fields if name not in FIELDS]:
            try:
                checked = group.model_validate({name: values[name] for name in group.model_fields if name in values})
            except ValidationError as error:
                raise InputError(explain(error)) from None
            options |= {name: str(getattr(checked, name)) for name in own}
    return options


def _config(values: Values, names: Iterable[str]) -> Config:
    return Config.model_construct(**{name: values[name] for name in names if name in values})


def settled(given: Values, presets: Mapping[str, Preset] = PRESETS) -> Values:
    """The values that such a run would have, whether or not they go together.

    An option that the run lacks has the value that was given, or else its declared default.
    """
    values = with_defaults(given, presets)
    values |= _options_of_own_classes(values)
    return PLAIN | given | {name: values[name] for name in setting_names(values) if name in values}


def as_stored(stored: Mapping[str, Any]) -> Config:
    """A stored config, as it was resolved then: today's presets have no say. This imports nothing."""
    given = typed(stored)
    values = PLAIN | given
    agent, losses = values["agent"], auxiliary_names(values["auxiliary"])
    if agent in AGENTS and set(losses) <= AUXILIARIES.keys():
        combinations.refuse_unknown(given, RECORDS)
        return _config(values, setting_names(values))
    # Only importing the user's classes could say which options they have. So the run has those that it lists, and
    # those that it must have, which pixelrl may have added since.
    groups = [AGENTS[agent].settings if agent in AGENTS else feed_of(given)]
    groups += [AUXILIARIES[name] for name in losses if name in AUXILIARIES]
    return _config(values, [*_declared_by(Config, *groups), *given])


def refuse_changes(old: Mapping[str, Any], new: Mapping[str, Any], run: Path) -> None:
    """A run may go on with other operational settings, and with a new budget also the schedules that follow it."""
    free = set(OPERATIONAL)
    if new.get("frames", old["frames"]) != old["frames"]:
        free |= limits_in(old).keys()
    changed = [name for name in old if name in new and name not in free and old[name] != new[name]]
    if changed:
        lines = "".join(f"  {name}: {old[name]} -> {new[name]}\n" for name in changed)
        raise InputError(f"{run} was started with other settings:\n{lines}Restore them, or use a new --out.")
