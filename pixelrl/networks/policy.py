"""The one module that acts: in training, in evaluation, in `pixelrl.load` and in ONNX."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from pixelrl.bundle import with_last_actions
from pixelrl.encoders.remembering import Remembering
from pixelrl.imaging.resizing import fit
from pixelrl.spec import EnvSpec


class Stateful(nn.Module):
    """The base of a head that carries `state_size` numbers from step to step. They are 0 at an episode's start.

    Its `forward(features, state)` returns the action and the next state.
    """

    def __init__(self, state_size: int) -> None:
        super().__init__()
        self.state_size = state_size


class Actor(nn.Module):
    """Its state is a row of floats for each environment: the last actions, oldest first, and then the head's own."""

    def __init__(
        self, encoder: nn.Module, head: nn.Module, spec: EnvSpec, input_size: int, explore: Any = None
    ) -> None:
        """`input_size` is the side of the augmented images that the encoder learned on; 0 from state."""
        super().__init__()
        self.encoder, self.head, self.input_size = encoder, head, input_size
        self.explore: Callable[..., Any] = explore
        self.action_size, self.numbered_from = spec.action_size, int(spec.actions != "continuous")
        self.memory_size = encoder.count * spec.action_size if isinstance(encoder, Remembering) else 0
        self.state_size = self.memory_size + (head.state_size if isinstance(head, Stateful) else 0)

    @property
    def seeing(self) -> nn.Module:
        """The encoder of the observation alone."""
        return self.encoder.seeing if isinstance(self.encoder, Remembering) else self.encoder

    def features(self, obs: Any) -> Tensor:
        """`obs` includes the last actions if there are any, as a batch's does."""
        features: Tensor = self.encoder(fit(obs, self.input_size) if self.input_size else obs)
        return features

    def first_action(self, features: Tensor) -> Tensor:
        """What the head does where it has no state of its own yet."""
        if isinstance(self.head, Stateful):
            return self.head(features, features.new_zeros(len(features), self.head.state_size))[0]
        return self.head(features)

    def forward(self, obs: Any, state: Tensor | None = None, noise: Tensor | None = None) -> tuple[Tensor, Any]:
        """The actions and the next state, which is None if there is none. With `noise` it explores."""
        remembered, own = (None, None) if state is None else state.tensor_split([self.memory_size], dim=1)
        if remembered is not None and self.memory_size:
            obs = with_last_actions(obs, remembered.unflatten(1, (-1, self.action_size)))
        choose, given = (self.head, ()) if noise is None else (self.explore, (noise,))
        if isinstance(self.head, Stateful):
            action, own = choose(self.features(obs), *given, own)
        else:
            action = choose(self.features(obs), *given)
        if remembered is None or own is None:
            return action, None
        return action, torch.cat([self.after(remembered, action), own.float()], dim=1)

    def after(self, remembered: Tensor, action: Tensor) -> Tensor:
        """The last actions, once one more has been carried out."""
        return torch.cat([remembered, action.float() + self.numbered_from], dim=1)[:, self.action_size :]
