"""What every agent shares: an encoder, optimisers, schedules, acting and saving."""

from abc import ABC, abstractmethod
from ctypes import CDLL
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from pixelrl.backend.transfer import to_device
from pixelrl.core import Array, EnvSpec, Metrics
from pixelrl.encoders.conv import Encoder
from pixelrl.encoders.weights import Weights
from pixelrl.networks.mlp import Layout
from pixelrl.networks.optimiser import Trained
from pixelrl.networks.policy import PolicyNetwork
from pixelrl.settings.config import Config
from pixelrl.support.streams import Streams

Net = TypeVar("Net", bound=nn.Module)
FINAL_LR_SHARE = 0.1


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype = torch.float32
    compile: bool = False
    """With torch.compile."""
    library: CDLL | None = None
    """The code in native/. It shifts for any agent; the next two say what else it does."""
    native_update: bool = False
    native_convolutions: bool = False

    @property
    def captures(self) -> bool:
        return self.compile and self.device.type == "cuda"


class Learner(ABC):
    def __init__(
        self, config: Config, spec: EnvSpec, encoder: Encoder, input_size: int, compute: Compute, streams: Streams
    ) -> None:
        self.config, self.spec, self.compute, self.streams = config, spec, compute, streams
        self.updates = 0
        self.lr = torch.tensor(config.lr, device=compute.device)
        with torch.no_grad():
            blank = torch.zeros(1, *spec.obs_shape, dtype=torch.uint8)
            features = PolicyNetwork(encoder.eval(), nn.Identity(), input_size).features(blank).shape[-1]
        self.layout = Layout(features, config.trunk_size, config.hidden_size, config.layer_norm, config.orthogonal_init)
        self.encoder = self.trained(encoder)
        self.policy = PolicyNetwork(self.encoder.module, self.build(), input_size).eval()

    @abstractmethod
    def build(self) -> nn.Module:
        """Make the heads, and return the one that maps features to an action without exploration."""

    @abstractmethod
    def explore(self, features: Tensor, frames: int) -> Tensor: ...

    @abstractmethod
    def value(self, features: Tensor) -> Tensor:
        """How good the agent thinks these states are, for the saliency image."""

    @abstractmethod
    def update(self, batch: Any, frames: int) -> Metrics: ...

    def trained(self, module: Net, rate: Tensor | None = None) -> Trained[Net]:
        return Trained(module, self.compute.device, self.compute.dtype, self.lr if rate is None else rate)

    def noise(self, stream: str, *shape: int) -> Tensor:
        return to_device(self.streams[stream].standard_normal(shape, dtype=np.float32), self.compute.device)

    def exploration(self, frames: int) -> float:
        """The noise's standard deviation, or the chance of a random action."""
        config = self.config
        done = min(frames / config.explore_frames, 1)
        return config.explore_start + done * (config.explore_end - config.explore_start)

    def follow_schedules(self, frames: int) -> None:
        length = self.config.lr_decay_frames
        fallen = min(max(2 * frames / length - 1, 0), 1) if length else 0
        self.lr.fill_(self.config.lr * (1 - fallen * (1 - FINAL_LR_SHARE)))

    def begin_episode(self) -> None:  # noqa: B027
        """Only agents with correlated exploration noise have something to do here."""

    @torch.inference_mode()
    def act(self, obs: Array, frames: int) -> Array:
        features = self.policy.features(to_device(obs[None], self.compute.device))
        return self.explore(features, frames)[0].float().cpu().numpy()

    def inspect(self, stacks: Tensor) -> tuple[Tensor | None, Tensor]:
        pixels = stacks.to(self.compute.device).float().requires_grad_()
        encoder = self.encoder.module
        (gradient,) = torch.autograd.grad(self.value(self.policy.features(pixels)).sum(), pixels)
        with torch.no_grad():
            return encoder.maps(pixels), gradient

    def _networks(self) -> dict[str, Weights[nn.Module]]:
        return {name: part for name, part in vars(self).items() if isinstance(part, Weights)}

    def tensors(self) -> dict[str, Tensor]:
        """Every network of the agent is found by its type, so none can be left out of a checkpoint."""
        networks = self._networks().items()
        return {f"{name}.{key}": tensor for name, part in networks for key, tensor in part.tensors().items()}

    def restore(self, tensors: dict[str, Tensor], updates: int) -> None:
        self.updates = updates
        for name, tensor in self.tensors().items():
            tensor.copy_(tensors[name])
        for network in self._networks().values():
            network.publish()
