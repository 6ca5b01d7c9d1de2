"""Acting in training. An actor that owns all that it reads is copied, and the copy acts while the original learns."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pixelrl.backend.kernels import in_use
from pixelrl.backend.operation import hook_tables
from pixelrl.backend.recording import Recordings
from pixelrl.core import Array
from pixelrl.errors import InputError
from pixelrl.networks.lanes import Lanes
from pixelrl.networks.policy import Actor
from pixelrl.settings.fields import Settings
from pixelrl.spec import EnvSpec, Observed

if TYPE_CHECKING:
    from pixelrl.agents.agent import Agent

Method = TypeVar("Method", bound=Callable[..., Any])
UNCHANGING = (bool, int, float, str, type(None), Settings, EnvSpec)


def acts_with(*names: str) -> Callable[[Method], Method]:
    """Declare the attributes of the agent that its `explore` reads, beside `settings` and `spec`.

    It is then called on a batch, with a `self` that holds copies of just those, and so can run while the agent learns.
    """
    if not all(isinstance(name, str) for name in names):
        raise InputError('acts_with takes the names of attributes, as in @acts_with("actor").')

    def declare(explore: Method) -> Method:
        vars(explore)["acts_with"] = (*names, "settings", "spec")
        return explore

    return declare


class Owned:
    """The `self` of an `explore` that has declared what it acts with."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f'explore reads self.{name}. Add "{name}" to its @acts_with')

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"explore sets self.{name} on a copy. Carry that as the state of a Stateful head")


class _CopyingValues(TorchFunctionMode):
    """A user's layer may keep an activation, which `deepcopy` refuses since it is part of a graph."""

    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return function(*args, **kwargs or {})


def _one_at_a_time(explore: Callable[..., Any], *columns: Tensor) -> Any:
    results = list(map(explore, *(column.split(1) for column in columns)))
    return tuple(map(torch.cat, zip(*results, strict=True))) if isinstance(results[0], tuple) else torch.cat(results)


def _layers(parts: Mapping[str, Any]) -> list[nn.Module]:
    return list(dict.fromkeys(chain(*(part.modules() for part in parts.values() if isinstance(part, nn.Module)))))


def _named_tensors(parts: Mapping[str, Any]) -> Iterator[tuple[str, Tensor]]:
    for name, part in parts.items():
        if isinstance(part, Tensor):
            yield name, part
        elif isinstance(part, nn.Module):
            for path, layer in part.named_modules(prefix=name):
                held = layer._parameters | layer._buffers | vars(layer)
                yield from ((f"{path}.{key}", each) for key, each in held.items() if isinstance(each, Tensor))


class Acting:
    def __init__(self, agent: "Agent") -> None:
        self.agent, self.exploration = agent, agent.make_exploration()
        self.names: Sequence[str] | None = getattr(agent.explore, "acts_with", None)
        self.recordings = agent.updater.recordings
        self.copies: dict[str, Tensor] = {}
        self.originals: list[Tensor] = []
        self._disturbances_seen = self._disturbances_copied = 0
        self.lanes = Lanes(self._on_the_agent_itself(), agent.setup.envs)
        if self.lanes.state.size:
            agent.networks.kept_array("acting_state", self.lanes.state)
        self.cannot_lag = self._why_it_cannot_lag()
        """Empty if it acts with a copy, which lags behind the agent by a burst of updates."""
        if not self.cannot_lag:
            self.recordings = Recordings("Acting runs", agent.compute.make_player)
            self._copy_anew()

    def _on_the_agent_itself(self) -> Actor:
        agent = self.agent
        explore = agent.explore if self.names is not None else partial(_one_at_a_time, agent.explore)
        return Actor(agent.policy.encoder, agent.policy.head, agent.spec, agent.policy.input_size, explore)

    def _why_it_cannot_lag(self) -> str:
        if not self.agent.replays:
            return "a rollout must come from the very weights that learn from it"
        if self.names is None:
            return "its explore might read anything. Declare what it reads with @acts_with"
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            before, device = torch.get_rng_state(), self.lanes.device
            features = self.agent.policy.features(self.agent.blank_batch(device))
            state = torch.zeros(1, self.lanes.actor.state_size - self.lanes.actor.memory_size, device=device)
            noise = torch.zeros(1, self.agent.spec.action_size, device=device)
            self.agent.explore(features, noise, *[state] * bool(state.numel()))
            if not torch.equal(before, torch.get_rng_state()):
                return "it acts on PyTorch's random numbers, which updates draw too. Use explore's noise"
        return ""

    def _parts(self) -> dict[str, Any]:
        policy = self.agent.policy
        declared = {f"owned.{name}": getattr(self.agent, name) for name in self.names or ()}
        return {"encoder": policy.encoder, "head": policy.head} | declared

    def _python_values(self) -> list[Any]:
        return [*self._parts().values(), *chain.from_iterable(self._attributes)]

    def _copy_anew(self) -> None:
        parts = self._parts()
        for name, part in parts.items():
            if not isinstance(part, (nn.Module, Tensor, *UNCHANGING)):
                raise InputError(
                    f"@acts_with names {name.removeprefix('owned.')}, which is a {type(part).__name__}."
                    " Give it networks, tensors, numbers or text."
                )
        # A hook is shared, since a copy of it would be a copy of all that it refers to.
        shared = {id(table): table for layer in _layers(parts) for table in hook_tables(layer)}
        shared |= {id(part): part for part in parts.values() if isinstance(part, UNCHANGING)}  # type: ignore[misc]
        with _CopyingValues():
            copied = copy.deepcopy(parts, shared)
        vars(owned := Owned()).update({name: copied[f"owned.{name}"] for name in self.names or ()})
        explore = partial(self.agent.explore.__func__, owned)  # type: ignore[attr-defined]
        self.lanes.actor = Actor(
            copied["encoder"], copied["head"], self.agent.spec, self.agent.policy.input_size, explore
        )

        originals = {id(tensor): (name, tensor) for name, tensor in reversed(list(_named_tensors(parts)))}
        copies = dict(_named_tensors(copied))
        self.originals = [tensor.detach() for _, tensor in originals.values()]
        self.copies = {f"acting.{name}": copies[name].detach() for name, _ in originals.values()}
        self._attributes = [vars(layer).values() for layer in _layers(parts)]
        self._copied_values = self._python_values()

    def refresh(self) -> None:
        """Bring the copy up to date. The agent must stand still meanwhile."""
        if self.cannot_lag:
            return
        disturbances, values = self.agent.updater.recordings.disturbances, self._python_values()
        if disturbances == self._disturbances_copied and [*map(id, values)] == [*map(id, self._copied_values)]:
            torch._foreach_copy_(list(self.copies.values()), self.originals)
        else:
            self._disturbances_copied = disturbances
            self._copy_anew()
            self.recordings.disturb()

    def restore(self, stored: Mapping[str, Tensor]) -> None:
        """Once the agent has been restored. A copy that the checkpoint lacks starts as its original."""
        for (name, tensor), original in zip(self.copies.items(), self.originals, strict=True):
            tensor.copy_(stored[name] if name in stored and stored[name].shape == tensor.shape else original)

    def begin_episode(self, lane: int) -> None:
        self.lanes.begin_episode(lane)
        self.exploration.begin_episode(lane)

    def _call_the_actor(self, *inputs: Any) -> Any:
        disturbances = self.agent.updater.recordings.disturbances
        if not self.cannot_lag and disturbances != self._disturbances_seen:  # the copy shares classes and constants
            self._disturbances_seen = disturbances
            self.recordings.disturb()
        with in_use(self.agent.compute.kernels):
            if self.agent.networks.hooked():
                return self.lanes.actor(*inputs)
            return self.recordings.run("acting", self.lanes.actor, *inputs)

    def act(self, observations: Sequence[Observed], frames: int, lanes: Sequence[int]) -> Array:
        """An action for each environment's observation, as one batch. Only those of `lanes` will be taken."""
        actions = self.lanes.act(observations, lanes, self.exploration.noise(frames, lanes), self._call_the_actor)
        for lane, action in self.exploration.overruled(frames, lanes).items():
            actions[lane] = action
            self.lanes.took_instead(action, lane)
        return actions
