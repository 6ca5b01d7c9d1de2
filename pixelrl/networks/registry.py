"""All of an agent's networks. Making one here is what trains it, moves its copy and saves it."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter
from types import ModuleType
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

from pixelrl.backend.operation import hook_tables
from pixelrl.core import Array
from pixelrl.encoders.momentum import MomentumCopy
from pixelrl.errors import InputError, unknown
from pixelrl.networks.optimiser import Adam

Net = TypeVar("Net", bound=nn.Module)
State = TypeVar("State", bound=nn.Module | Tensor)
LossName = Literal["critic", "actor"]


def _frozen_parts(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost parts that have weights, and none that learns."""
    learns = [parameter.requires_grad for parameter in module.parameters()]
    if learns and not any(learns):
        yield module
    elif not all(learns):
        for child in module.children():
            yield from _frozen_parts(child)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """For trying a module out, without changing its statistics or the modes that its author chose."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


class Networks:
    def __init__(self, device: torch.device, lr: float, optimiser: Callable[[nn.Module, Tensor], Adam] = Adam) -> None:
        self._device = device
        self._optimiser = optimiser
        self._lr = lr
        self._parts: dict[str, nn.Module | Tensor] = {}
        self._learning: list[nn.Module] = []
        self._never_in_training_mode: list[nn.Module] = []
        self._arrays: dict[str, Tensor] = {}
        self._lr_shares: dict[str, float] = {}
        self._fixed_rates: dict[str, float] = {}
        self._rates_set_later: dict[str, float] = {}
        self._copies: list[MomentumCopy[nn.Module]] = []
        self._hook_tables: dict[int, dict[int, Any]] = {}
        self._parameters: list[Tensor] = []
        self.optimisers: dict[str, Adam] = {}
        self.trained_by: dict[LossName, list[Adam]] = {"critic": [], "actor": []}

    def kept(self, name: str, state: State) -> State:
        """A tensor or a module that is only saved, such as running statistics. Change it in place."""
        if name in self._parts or not name.isidentifier():
            raise InputError(f"A network cannot be named {name!r}. Give each a word of its own.")
        self._parts[name] = state = state.to(self._device)  # type: ignore[assignment]
        if isinstance(state, nn.Module):
            self._hook_tables |= {id(table): table for table in hook_tables(state.eval())}
        return state

    def kept_array(self, name: str, array: Array) -> Array:
        """The same for an array, which stays in the host's memory, and which no update touches."""
        self._arrays[name] = torch.from_numpy(array)
        return array

    def trained(
        self, name: str, module: Net, *, by: LossName = "critic", lr: float | None = None, lr_share: float = 1.0
    ) -> Net:
        """The loss named in `by` trains it: at a fixed `lr`, or else at a share of the run's rate."""
        if set(map(id, module.parameters())) & set(map(id, self._parameters)):
            raise InputError(f"The network {name} holds weights that another one trains. Keep the two apart.")
        self._never_in_training_mode += [part for part in module.modules() if not part.training]
        self._learning.append(self.kept(name, module))
        rate = torch.tensor(self._lr * lr_share if lr is None else lr, device=self._device)
        optimiser = self._optimiser(module, rate)
        if optimiser.named:
            if lr is None:
                self._lr_shares[name] = lr_share
            else:
                self._fixed_rates[name] = lr
            self.optimisers[name] = optimiser
            self.trained_by[by].append(optimiser)
            self._parameters += optimiser.named.values()
        return module

    def following(self, name: str, source: Net, *, tau: float) -> Net:
        """A copy without gradients, which moves the share `tau` of the way to `source` at each target update."""
        self._copies.append(copy := MomentumCopy(source.to(self._device), tau))
        return self.kept(name, copy.module)

    def follow(self) -> None:
        for copy in self._copies:
            copy.follow()

    def adapt_optimisers(self, updates: int) -> None:
        for optimiser in self.optimisers.values():
            optimiser.adapt(updates)

    def catch_up(self) -> None:
        """Make each copy equal to its source."""
        for copy in self._copies:
            for target, source in copy.pairs:
                target.copy_(source)

    def schedule(self, lr: float, factors: Mapping[str, float]) -> None:
        """Set the rates. Unless a network's is fixed, it is its share of `lr`, times its factor if it has one."""
        scheduled = {name: lr * share * factors.get(name, 1) for name, share in self._lr_shares.items()}
        for name, rate in (scheduled | self._fixed_rates | self._rates_set_later).items():
            self.optimisers[name].rate.fill_(rate)

    def _trained_named(self, names: Sequence[str]) -> Sequence[str]:
        for name in names:
            if name not in self.optimisers:
                raise unknown("trained network", name, self.optimisers)
        return names

    def set_learning_rate(self, rate: float | None, *names: str) -> None:
        """For these networks, or for all that follow the run's rate. None gives them back their usual one."""
        if rate is not None and not 0 <= rate < math.inf:
            raise InputError(f"A learning rate cannot be {rate}. Give a number from 0 up, or None for the usual one.")
        for name in self._trained_named(names) or self._lr_shares:
            self._rates_set_later.pop(name, None)
            if rate is not None:
                self._rates_set_later[name] = float(rate)

    def freeze(self, name: str, frozen: bool = True) -> None:
        self._trained_named([name])
        self._parts[name].requires_grad_(not frozen)

    def unfreeze(self, name: str) -> None:
        self.freeze(name, frozen=False)

    def which_learn(self) -> tuple[bool, ...]:
        return tuple(map(attrgetter("requires_grad"), self._parameters))

    def trained_within(self, module: nn.Module) -> set[str]:
        """The names of the trained networks that have weights in this module."""
        held = set(map(id, module.parameters()))
        return {name for name, each in self.optimisers.items() if held.intersection(map(id, each.named.values()))}

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Dropout and batch normalisation behave as in training only inside this, and even there not in a part that
        is frozen, or that its author left in evaluation mode."""
        for module in self._learning:
            module.train()
            for part in _frozen_parts(module):
                part.eval()
        for part in self._never_in_training_mode:
            part.training = False
        try:
            yield
        finally:
            for module in self._learning:
                module.eval()

    def hooked(self) -> bool:
        return any(self._hook_tables.values()) or any(map(attrgetter("_backward_hooks"), self._parameters))

    def parts(self) -> dict[str, nn.Module | Tensor]:
        return self._parts | self._arrays

    def updated_tensors(self) -> dict[str, Tensor]:
        """The live tensors that an update may change."""
        tensors: dict[str, Tensor] = {}
        for name, part in self._parts.items():
            tensors |= part.state_dict(prefix=f"{name}.") if isinstance(part, nn.Module) else {name: part}
        for name, optimiser in self.optimisers.items():
            tensors |= {f"{name}.adam.{key}": tensor for key, tensor in optimiser.tensors().items()}
        return tensors

    def tensors(self) -> dict[str, Tensor]:
        """The live tensors that a checkpoint must hold."""
        return self.updated_tensors() | self._arrays

    def controls(self) -> dict[str, Any]:
        """What a callback or a schedule may have set, for a checkpoint."""
        frozen = {name: sorted(each.named.keys() - each.unfrozen()) for name, each in self.optimisers.items()}
        in_force = {name: float(each.rate) for name, each in self.optimisers.items()}
        return {"frozen": frozen, "rates": self._rates_set_later, "rates_in_force": in_force}

    def restore_controls(self, controls: Mapping[str, Any]) -> None:
        self._rates_set_later = dict(controls["rates"])
        for name, rate in controls["rates_in_force"].items():
            self.optimisers[name].rate.fill_(rate)
        for name, frozen in controls["frozen"].items():
            for key, parameter in self.optimisers[name].named.items():
                parameter.requires_grad_(key not in frozen)

    def restore(self, stored: dict[str, Tensor]) -> None:
        for name, optimiser in self.optimisers.items():
            optimiser.adopt(key for key in optimiser.named if f"{name}.adam.mean.{key}" in stored)
        for name, tensor in self.tensors().items():
            if name not in stored or stored[name].shape != tensor.shape:
                raise InputError(f"The checkpoint has no {name} of this shape. Restore the code that began this run.")
            tensor.copy_(stored[name])

    def refuse_strays(self, owner: object) -> None:
        """Search all that `owner` holds for a network that was not made here, which no checkpoint would save."""
        known = {tensor.data_ptr() for tensor in self.tensors().values()}
        seen = {id(self)}
        waiting: deque[tuple[str, Any]] = deque([(type(owner).__name__, owner)])
        while waiting:
            path, value = waiting.popleft()
            if id(value) in seen or isinstance(value, type | ModuleType):
                continue
            seen.add(id(value))
            weights = (
                value.state_dict().values()
                if isinstance(value, nn.Module)
                else [value] * isinstance(value, nn.Parameter)
            )
            if isinstance(value, torch.optim.Optimizer) or any(each.data_ptr() not in known for each in weights):
                raise InputError(
                    f"{path} would be left out of checkpoints."
                    " Make each network with networks.trained, networks.following or networks.kept."
                )
            if isinstance(value, dict):
                waiting += ((f"{path}[{key!r}]", item) for key, item in value.items())
            elif isinstance(value, list | tuple | set | deque):
                waiting += ((f"{path}[{index}]", item) for index, item in enumerate(value))
            else:
                waiting += ((f"{path}.{key}", item) for key, item in getattr(value, "__dict__", {}).items())
