"""The figures that explain a run, by their tags. docs/tensorboard.md says how to read each.

Nothing here changes the agent. A figure that an agent cannot give is left out.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pixelrl.agents.agent import Agent
from pixelrl.bundle import leaves
from pixelrl.core import Array
from pixelrl.networks.mlp import MLP
from pixelrl.networks.policy import Stateful

Figures = dict[str, float]

VISIBLE_LEVELS = 8
"""Of 255. A smaller difference may be a camera's noise."""
SATURATED = 0.99
DORMANT_SHARE = 0.025
"""Of its layer's mean activity, below which a unit is dormant, as in Sokar et al. (2023)."""
EXPLAINED_VARIANCE = 0.99


@contextmanager
def inputs_to(layers: Sequence[nn.Module]) -> Iterator[list[tuple[nn.Module, Tensor]]]:
    """Lists what these layers are given meanwhile, in the order of the calls."""
    calls: list[tuple[nn.Module, Tensor]] = []
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(lambda called, given: calls.append((called, given[0]))))
        yield calls


def features_of(agent: Agent, obs: Any) -> Tensor:
    """In batches no larger than an update's, which are known to fit in memory."""
    batches = obs.to(agent.compute.device).split(agent.setup.learning.batch_size)
    return torch.cat([agent.policy.features(batch) for batch in batches])


def values_of(agent: Agent, features: Tensor) -> Array | None:
    """One for each row. An agent's `value` may average over its batch, so it is given one row at a time."""
    values = []
    for row in features.split(1):
        if (value := agent.value(row)) is None:
            return None
        values.append(value.float().mean())
    return torch.stack(values).cpu().numpy()


def frame_figures(before: Sequence[Tensor], after: Sequence[Tensor]) -> Figures:
    """From each camera's stacks before and after some steps. Both count pixels, in the camera that has the most."""

    def differing(frames: Tensor, others: Tensor) -> float:
        return ((frames.short() - others).abs().amax(-1) >= VISIBLE_LEVELS).sum().item() / len(frames)

    newest = [(old[:, -1].cpu(), new[:, -1].cpu()) for old, new in zip(before, after, strict=True)]
    return {
        "frames/moving_pixels": max(differing(old, new) for old, new in newest),
        "frames/foreground_pixels": max(differing(old, old.median(0).values) for old, _ in newest),
    }


def feature_figures(features: Tensor) -> Figures:
    rows = features.cpu().double()
    centred = rows - rows.mean(0)
    if not centred.any() or not centred.isfinite().all():
        return {"features/rank": 0, "features/spread": 0} if rows.isfinite().all() else {}
    variances = torch.linalg.eigvalsh(centred @ centred.T).flip(0)
    rank = 1 + int((variances.cumsum(0) < EXPLAINED_VARIANCE * variances.sum()).sum())
    return {"features/rank": rank, "features/spread": float(centred.norm() / rows.norm())}


def dormant_share(layers: Sequence[Tensor]) -> float:
    """Each layer's activity is `[..., samples, units]`."""
    means = [layer.float().abs().mean(-2) for layer in layers]
    dormant = [(mean <= DORMANT_SHARE * mean.mean(-1, keepdim=True)).flatten() for mean in means]
    return float(torch.cat(dormant).float().mean())


def dormant_figures(agent: Agent, stacks: Any, features: Tensor) -> Figures:
    """For the encoder's maps, and for each trained network whose perceptrons the action or the value passes through."""
    networks = agent.networks
    owners: dict[nn.Module, str] = {
        layer: name
        for name, part in networks.parts().items()
        if name in networks.optimisers and isinstance(part, nn.Module)
        for perceptron in part.modules()
        if isinstance(perceptron, MLP)
        for layer in [*perceptron.hidden, perceptron.output][1:]  # each is given a hidden layer's activity
    }
    with inputs_to(list(owners)) as calls:
        agent.policy.first_action(features)
        agent.value(features)
    activities = defaultdict(list)
    for layer, activity in dict(calls).items():
        activities[owners[layer]].append(activity)
    if maps := [each.movedim(1, -1).flatten(0, -2) for each in leaves(agent.encoder.maps(stacks)) if each is not None]:
        activities["encoder"] = maps
    return {f"dormant/{name}": dormant_share(layers) for name, layers in activities.items()}


def distance(one: Array, other: Array, discrete: bool = False) -> float:
    """The root of the mean squared difference, or the share of choices that differ."""
    return float(np.mean(one != other) if discrete else np.sqrt(np.mean(np.square(one - other))))


def _actions(agent: Agent, features: Tensor) -> Array:
    return agent.policy.first_action(features).float().cpu().numpy()


def augmentation_figures(agent: Agent, clean: Tensor, views: Mapping[str, Tensor]) -> Figures:
    """How far a view's features move each answer, as a share of how far those of another observation do."""
    figures = {}
    for name, answer in (("action", _actions), ("value", values_of)):
        if (usual := answer(agent, clean)) is not None:
            discrete = name == "action" and agent.spec.actions != "continuous"
            if between_observations := distance(usual[None], usual[:, None], discrete):
                for prefix, view in views.items():
                    moved = distance(usual, np.asarray(answer(agent, view)), discrete)
                    figures[f"augmentation/{prefix}{name}_change"] = moved / between_observations
    return figures


def exploration_figures(agent: Agent, features: Tensor, frames: int, rng: np.random.Generator) -> Figures:
    if schedule := agent.acting.exploration.size:
        return {"policy/exploration": schedule(frames)}
    if agent.acting.names is None or isinstance(agent.policy.head, Stateful):  # its `explore` may change something
        return {}
    noise = torch.from_numpy(rng.standard_normal((len(features), agent.spec.action_size), np.float32))
    explored = agent.explore(features, noise.to(features.device)).float().cpu().numpy()
    return {"policy/exploration": distance(explored, _actions(agent, features), agent.spec.actions != "continuous")}


def saturation_figures(agent: Agent, actions: Array) -> Figures:
    if agent.spec.actions != "continuous":
        return {}
    return {"policy/saturated_actions": float(np.mean(np.abs(actions) >= SATURATED))}


def optimiser_figures(agent: Agent) -> Figures:
    figures = {}
    for name, optimiser in agent.networks.optimisers.items():
        if optimiser.unfrozen() and optimiser.steps:
            figures[f"gradient_norm/{name}"] = optimiser.gradient_norm()
            figures[f"learning_rate/{name}"] = float(optimiser.rate)
    return figures


def promised_and_earned(
    steps: Sequence[int], values: Array, rewards: Array, discounts: Array, terminated: bool
) -> tuple[Array, Array]:
    """For each of these steps but the last: what its value promised for the rest of the episode, and what came.

    A value also counts rewards beyond a time limit, which nobody can collect. So the last step's value is taken off.
    With several discounts, both are means over them.
    """
    earned = np.zeros((len(rewards) + 1, len(discounts)))
    for step in reversed(range(len(rewards))):
        earned[step] = rewards[step] + discounts * earned[step + 1]
    steps_left = len(rewards) - np.array(steps[:-1])
    beyond = 0 if terminated else values[-1] * (discounts ** steps_left[:, None]).mean(1)
    return values[:-1] - beyond, earned[list(steps[:-1])].mean(1)
