"""Starting from another run: from its encoder, or from its whole policy and its critics."""

from contextlib import suppress
from pathlib import Path

from torch import Tensor, nn

from pixelrl.agents.agent import Agent
from pixelrl.errors import InputError
from pixelrl.migrate.checkpoints import agent_tensors
from pixelrl.networks.actors import Temperature
from pixelrl.replay.reward_scale import RewardScale
from pixelrl.settings.config import Config
from pixelrl.settings.conversion import flag
from pixelrl.spec import EnvSpec
from pixelrl.storage.policy_file import StoredPolicy, read_policy
from pixelrl.storage.run_folder import policy_path
from pixelrl.support.terminal import note
from pixelrl.training.checkpoint import newest_agent

SHAPE_THE_ENCODER = ("obs", "encoder", "encoder_channels", "image_size", "fovea", "frame_stack", "aug")
SHAPE_THE_POLICY = ("agent", *SHAPE_THE_ENCODER, "trunk_size", "hidden_size", "layer_norm", "last_actions")


def _below(name: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(f"{name}."): each for key, each in tensors.items() if key.startswith(f"{name}.")}


def _fits(weights: dict[str, Tensor], module: nn.Module) -> bool:
    return {k: v.shape for k, v in weights.items()} == {k: v.shape for k, v in module.state_dict().items()}


def _flags(stored: StoredPolicy, names: tuple[str, ...]) -> str:
    return " ".join(f"{flag(name)} '{getattr(stored.config, name)}'" for name in names)


def _refuse_another_order(run: str, then: EnvSpec, now: EnvSpec) -> None:
    """Weights go by position. So a new camera may take an old one's place, but none that stays may move."""
    old, new = ([part.name for part in spec.parts] for spec in (then, now))
    if moved := [name for name in new if name in old and old.index(name) != new.index(name)]:
        raise InputError(
            f"{run} saw {', '.join(old)}, and this run sees {', '.join(new)}, so {moved[0]} would get another's"
            " weights. Name them in the old order, in --camera, --images or --vectors."
        )


def _refuse_another_fovea(run: str, stored: StoredPolicy, now: EnvSpec) -> None:
    """The weights would fit, but would look in the wrong places."""
    if any((part.fovea.magnification if part.fovea else 1) != stored.config.fovea for part in now.images):
        raise InputError(f"{run} was trained with --fovea {stored.config.fovea:g}. Give the same.")


def _copy_encoder(run: str, agent: Agent) -> None:
    stored = read_policy(policy_path(run))
    _refuse_another_order(run, stored.spec, agent.spec)
    weights = _below("encoder.seeing" if stored.config.last_actions else "encoder", stored.weights)
    if not _fits(weights, agent.policy.seeing):
        raise InputError(
            f"The encoder of {run} has another shape. It was trained with {_flags(stored, SHAPE_THE_ENCODER)},"
            f" and saw {stored.spec.describe()}: use the same."
        )
    _refuse_another_fovea(run, stored, agent.spec)
    agent.policy.seeing.load_state_dict(weights)


def _copy_policy(run: str, agent: Agent) -> None:
    stored = read_policy(policy_path(run))
    then, now = stored.spec, agent.spec
    if (then.actions, then.low, then.high) != (now.actions, now.low, now.high):
        raise InputError(
            f"{run} acts between {then.low} and {then.high}, and this run between {now.low} and {now.high}, or its"
            " actions are of another kind. To start from its encoder alone, use --encoder-from."
        )
    _refuse_another_order(run, then, now)
    if not _fits(stored.weights, agent.policy):
        raise InputError(
            f"The policy of {run} has another shape. It was trained with {_flags(stored, SHAPE_THE_POLICY)},"
            f" and saw {then.describe()}: use the same."
        )
    _refuse_another_fovea(run, stored, now)
    agent.policy.load_state_dict(stored.weights)


def _stored_networks(run: str, agent: Agent) -> tuple[dict[str, Tensor], RewardScale | None]:
    """From the run's checkpoint, if it still has one, with the units of its critics' values."""
    if checkpoint := newest_agent(Path(run).expanduser() / "checkpoint"):
        manifest, tensors = checkpoint
        scale = RewardScale(**manifest["loop"]["learner"]["reward_scale"])
        with suppress(KeyError, RuntimeError):  # format 1 is split by this agent's shapes, which may not be its own
            return agent_tensors(tensors, manifest["format_version"], agent), scale
    return {}, None


def _copy_the_rest(tensors: dict[str, Tensor], agent: Agent) -> list[str]:
    """Load what learns beside the policy, and name what could not be. The temperature is a setting of the new run."""
    networks, lacking = agent.networks, []
    beside = networks.optimisers.keys() - networks.trained_within(agent.policy)
    for name, part in networks.parts().items():
        if name in beside and isinstance(part, nn.Module) and not isinstance(part, Temperature):
            weights = {key: each for key, each in _below(name, tensors).items() if not key.startswith("adam.")}
            if _fits(weights, part):
                part.load_state_dict(weights)
            else:
                lacking.append(name)
    return lacking


def inherit(config: Config, agent: Agent) -> RewardScale | None:
    """Load what --encoder-from or --init-from names. It returns the units of any values that came with that."""
    scale = None
    if config.encoder_from:
        _copy_encoder(config.encoder_from, agent)
    elif agent.inheritance:
        _copy_policy(config.init_from, agent)
        tensors, stored_scale = _stored_networks(config.init_from, agent)
        if lacking := _copy_the_rest(tensors, agent):
            note(f"{config.init_from} has no checkpoint with this run's {' and '.join(lacking)}, which start afresh.")
        elif config.scale_rewards:
            scale = stored_scale
        agent.inheritance.begin(critics_are_new=bool(lacking))
    else:
        return None
    agent.networks.catch_up()
    agent.acting.refresh()
    return scale
