"""Refusing settings that are each valid, and do not go together."""

from collections.abc import Collection

from pixelrl.errors import InputError, unknown
from pixelrl.settings.agents import FIELDS, PLAIN, auxiliary_names, owners
from pixelrl.settings.config import Config
from pixelrl.settings.conversion import flag
from pixelrl.settings.options import AUXILIARIES
from pixelrl.settings.presets import Preset, Values, implied_by


def refuse_unknown(given: Values, names: Collection[str]) -> None:
    """`names` are the settings that this run has, which may include those of a user's class."""
    for name in given:
        if name not in names and name not in FIELDS:
            raise unknown("setting", name, [*FIELDS, *names])


def refuse_unused(given: Values, names: Collection[str], agent: str) -> None:
    """Refuse an option of another agent or loss, unless it is at its declared default and so asks for nothing."""
    for name, value in given.items():
        if name in names or value == PLAIN[name]:
            continue
        losses = [loss for loss, group in AUXILIARIES.items() if name in group.model_fields]
        if losses and "auxiliary" in names:
            raise InputError(f"{flag(name)} needs --auxiliary {losses[0]}. To have several, join them with +.")
        raise InputError(
            f"{flag(name)} is not an option of {agent}. Leave it out, or choose one of: {', '.join(owners(name))}."
        )


def refuse_contradictions(values: Values) -> None:
    for cause, implied in implied_by(values):
        for name, value in implied.items():
            if values[name] != value:
                raise InputError(
                    f"{flag(name)} {values[name]} does not go with {flag(cause)} {values[cause]}. Change one."
                )


def refuse_preset_without_its_strong_view(config: Config, preset: Preset, given: Values) -> None:
    if "strong_aug" in preset.settings and "strong_aug" not in given and config.strong_view == "none":
        raise InputError(
            f"--preset {config.preset} adds a strong view, which needs a replay and a critic that sees pixels."
            " Use --preset fast, or leave out --agent, --obs and --state-critic."
        )


def check_together(config: Config) -> None:
    values = PLAIN | config.options
    if values["drop_quantiles"] >= values["quantiles"]:
        raise InputError(
            f"--drop-quantiles {values['drop_quantiles']} must be less than --quantiles {values['quantiles']}."
        )
    if values["strong_after"] >= max(config.frames, 1):
        raise InputError("The run would end before its strong view begins. Lower --strong-after, or raise --frames.")
    if values["entropy_fall"] and not config.lr_decay_frames:
        raise InputError("--entropy-fall follows the learning rate's decay. Give --lr-decay-frames, or leave it out.")
    config.check_environment()
    if (config.obs == "state" or values["state_critic"]) and values["auxiliary"] not in ("prediction", "none"):
        raise InputError(
            f"--auxiliary {values['auxiliary']} needs a critic that sees pixels."
            " Leave out it, or --obs and --state-critic."
        )
    for name in ("demonstration_episodes", "assume_success"):
        if (values | vars(config))[name] and not values["demonstrations"]:
            raise InputError(f"{flag(name)} needs --demonstrations. Give their folder, or leave it out.")
    if config.init_from and config.encoder_from:
        raise InputError("--init-from and --encoder-from each give the encoder. Keep one.")
    if "curl" in auxiliary_names(values["auxiliary"]) and config.views < 2:
        raise InputError("--auxiliary curl compares two views of each observation. Give --views 2.")
