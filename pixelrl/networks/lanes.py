"""An actor at work in some environments, called lanes, with its state in each."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from pixelrl.backend.transfer import to_device
from pixelrl.bundle import each
from pixelrl.core import Array
from pixelrl.networks.policy import Actor
from pixelrl.spec import Observed


class Lanes:
    def __init__(self, actor: Actor, count: int = 1) -> None:
        self.actor, self.device = actor, next(actor.parameters()).device
        self.state = np.zeros((count, actor.state_size), np.float32)

    def begin_episode(self, lane: int = 0) -> None:
        self.state[lane] = 0

    def act(
        self,
        observations: Sequence[Observed],
        lanes: Sequence[int] = (0,),
        noise: Array | None = None,
        call: Callable[..., Any] | None = None,
    ) -> Array:
        """An action for each lane's observation. Only those of `lanes` will be taken. `call` stands for the actor."""
        obs = each(lambda *parts: to_device(np.array(parts), self.device), *observations)
        state = to_device(self.state, self.device) if self.state.size else None
        with torch.no_grad():
            actions, state = (call or self.actor)(obs, state, None if noise is None else to_device(noise, self.device))
        if state is not None:
            self.state[list(lanes)] = state.cpu().numpy()[list(lanes)]
        return np.array(actions.cpu().numpy(), np.float32)

    def took_instead(self, action: Array, lane: int = 0) -> None:
        """This was carried out in place of the action that the actor has just chosen."""
        if end := self.actor.memory_size:
            self.state[lane, end - len(action) : end] = action + self.actor.numbered_from

    def took_unasked(self, action: Array, lane: int = 0) -> None:
        """This was carried out in a step at which the actor was not asked."""
        if end := self.actor.memory_size:
            remembered = torch.from_numpy(self.state[lane, None, :end])
            remembered.copy_(self.actor.after(remembered, torch.from_numpy(action[None])))
