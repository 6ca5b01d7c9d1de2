"""An extra loss for the encoder. It is added to the critic's, and works with any off-policy agent."""

import re
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor

from pixelrl.core import Batch, Needs
from pixelrl.settings import fields

if TYPE_CHECKING:
    from pixelrl.agents.agent import Agent


class Auxiliary(ABC):
    Settings: ClassVar[type[fields.Settings]] = fields.Settings
    needs = Needs()

    def __init__(self, agent: "Agent", settings: Any) -> None:
        self.settings = settings
        self.agent, self.networks, self.layout, self.spec = agent, agent.networks, agent.layout, agent.spec
        self.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def weight(self) -> float:
        """What the loss is multiplied by before it is added to the critic's. At 0 it is left out."""
        return 1.0

    def build(self) -> None:  # noqa: B027
        """Make its networks, if it has any, with `self.networks`."""

    @abstractmethod
    def loss(self, batch: Batch, features: Tensor, next_features: Tensor) -> Tensor:
        """`features[views, B, F]` are the encoder's, of obs: the weak views, then any strong ones.

        `next_features[K, B, F]` are the momentum encoder's, of next_obs, and have no gradient.
        """

    def log_scalar(self, name: str, value: Tensor | float) -> None:
        self.agent.log_scalar(name, value)

    def log_image(self, name: str, image: Tensor) -> None:
        self.agent.log_image(name, image)
