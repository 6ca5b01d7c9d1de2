"""TQC whose update is one call into C++. Its tensors and its checkpoints are those of `ActorCritic`."""

from ctypes import Structure, byref, c_void_p
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pixelrl.agents.actor_critic import ActorCritic
from pixelrl.agents.losses import NCE_TEMPERATURE
from pixelrl.agents.off_policy import Due
from pixelrl.core import Array, Batch, Metrics
from pixelrl.encoders import small
from pixelrl.encoders.momentum import MomentumCopy
from pixelrl.imaging.resizing import fit
from pixelrl.native import binding
from pixelrl.networks.optimiser import Trained
from pixelrl.settings.config import Config

# Any other value of these takes the update through PyTorch.
WRITTEN_FOR = {
    "agent": "tqc",
    "trunk_size": 0,
    "layer_norm": True,
    "discount_heads": 1,
    "max_grad_norm": 0.0,
    "state_critic": False,
    "online_next_action": False,
    "freeze_encoder": False,
    "strong_on": "critic",
}


def is_native(config: Config) -> bool:
    encoded = config.obs == "state" or config.encoder == "small"
    return encoded and all(getattr(config, name) == value for name, value in WRITTEN_FOR.items())


def network(trained: Trained[nn.Module] | None, copy: MomentumCopy[nn.Module] | None = None) -> Structure:
    if not trained:
        return binding.Network()
    tensors = (trained.master, trained.gradient, trained.mean, trained.variance, trained.steps, trained.rate)
    slow, tau = (copy.master.data_ptr(), copy.tau) if copy else (None, 0.0)
    return binding.Network(*(tensor.data_ptr() for tensor in tensors), slow, len(trained.master), tau)


class NativeTQC(ActorCritic):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        config, actor, self.pixels = self.config, self.actor.module, self.config.obs == "pixels"
        assert self.compute.library
        self.library = self.compute.library
        sizes = (config.frame_stack, small.padded_side(self.policy.input_size), config.encoder_channels)
        self.described = binding.Agent(
            encoder=network(self.encoder, self.momentum),
            critic=network(self.critic, self.target_critic),
            actor=network(self.actor),
            predictor=network(self.predictor),
            temperature=network(self.temperature),
            shape=binding.EncoderShape(
                *sizes, small.PATCH_CHANNELS, small.BRANCH_FEATURES, small.CONTRAST, small.SHARPNESS
            ),
            features=self.layout.features,
            actions=self.spec.action_size,
            hidden=config.hidden_size,
            critics=config.critics,
            quantiles=config.quantiles,
            dropped=config.drop_quantiles,
            n_step=config.n_step,
            log_std_centre=actor.log_std_centre,
            log_std_reach=actor.log_std_reach,
            target_entropy=config.target_entropy * self.spec.action_size,
            prediction_weight=config.prediction_weight,
            latent_weight=config.latent_weight,
            latent_temperature=NCE_TEMPERATURE,
        )

    def laid_out(self, obs: Tensor) -> Tensor:
        assert obs.dtype == (torch.uint8 if self.pixels else torch.float32)
        return (small.padded(obs) if self.pixels else obs).contiguous()

    def step(self, batch: Batch, noise: Tensor, due: Due) -> Metrics:
        obs = self.laid_out(batch.obs if batch.strong_obs is None else torch.cat([batch.obs, batch.strong_obs]))
        both = (obs, self.laid_out(batch.next_obs))
        features = [torch.empty(*each.shape[:2], self.layout.features) for each in both] if self.pixels else both
        floats = [each.float().contiguous() for each in (batch.action, batch.reward, batch.discount, noise)]
        described = binding.Batch(
            *(each.data_ptr() if self.pixels else None for each in both),
            *(each.data_ptr() for each in (*features, *floats)),
            len(batch.action),
            *map(len, both),
            *due,
            torch.get_num_threads(),
        )
        values = torch.empty(len(binding.METRICS))
        self.library.update(byref(self.described), byref(described), c_void_p(values.data_ptr()))
        names = binding.CRITIC_METRICS + ("prediction_loss",) * bool(self.predictor) + binding.ACTOR_METRICS * due.actor
        return {name: value for name, value in zip(binding.METRICS, values.unbind(), strict=True) if name in names}

    def act(self, obs: Array, frames: int) -> Array:
        seen = torch.from_numpy(obs)
        seen = self.laid_out(fit(seen, self.policy.input_size) if self.pixels else seen.float())
        action = self.streams["exploration"].standard_normal(self.spec.action_size, dtype=np.float32)
        self.library.explore(byref(self.described), c_void_p(seen.data_ptr()), action.ctypes)
        return action
