"""The encoder of a policy that is given its last actions. They follow the features of what it sees."""

from typing import Any

import torch
from torch import Tensor, nn

from pixelrl.bundle import without_last_actions
from pixelrl.spec import EnvSpec

from .conv import Encoder


class Remembering(Encoder):
    """It reads each action as it was carried out: clipped, rounded where it must be whole, and one-hot if discrete."""

    def __init__(self, seeing: Encoder, spec: EnvSpec, count: int) -> None:
        super().__init__()
        self.seeing, self.count = seeing, count
        self.choices = 0 if spec.actions == "continuous" else len(spec.choices)
        self.size = count * (self.choices or spec.action_size)
        self.rounds = bool(spec.whole_numbers)
        self.whole = nn.Buffer(torch.tensor(spec.whole_numbers, dtype=torch.bool), persistent=False)
        units = [spec.centre.tolist(), spec.reach.tolist(), spec.low, spec.high]
        self.units = nn.Buffer(torch.tensor(units, dtype=torch.float32), persistent=False)

    def as_carried_out(self, actions: Tensor) -> Tensor:
        if self.choices:
            return (actions == torch.arange(1, self.choices + 1, device=actions.device)).float()
        actions = actions.clamp(-1, 1)
        if not self.rounds:
            return actions
        centre, reach, low, high = self.units
        return torch.where(self.whole, ((centre + reach * actions).round().clamp(low, high) - centre) / reach, actions)

    def notice(self, stacks: Any) -> None:
        self.seeing.notice(without_last_actions(stacks)[0])

    def maps(self, stacks: Any) -> Any:
        return self.seeing.maps(without_last_actions(stacks)[0])

    def forward(self, stacks: Any) -> Tensor:
        seen, actions = without_last_actions(stacks)
        return torch.cat([self.seeing(seen).float(), self.as_carried_out(actions).flatten(1)], dim=1)
