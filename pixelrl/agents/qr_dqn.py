"""QR-DQN: quantiles for each discrete action."""

from torch import Tensor, nn

from pixelrl.agents.critics import CriticLoss
from pixelrl.agents.greedy import EpsilonGreedy
from pixelrl.agents.targets import bootstrap, greedy_atoms
from pixelrl.core import Batch
from pixelrl.networks.mlp import Head, Layout
from pixelrl.settings.options import QuantileDQNSettings


class ActionQuantiles(nn.Module):
    def __init__(self, layout: Layout, choices: int, heads: int, quantiles: int) -> None:
        super().__init__()
        self.head = Head(layout, choices * heads * quantiles, values=True)
        self.shape = (choices, heads, quantiles)

    def quantiles(self, features: Tensor) -> Tensor:
        outputs: Tensor = self.head(features)
        return outputs.unflatten(-1, self.shape)

    def forward(self, features: Tensor) -> Tensor:
        """The best action under the longest horizon."""
        return self.quantiles(features)[:, :, -1].mean(-1).argmax(-1, keepdim=True)


class QuantileDQN(EpsilonGreedy):
    settings: QuantileDQNSettings
    critic: ActionQuantiles
    actions = ("discrete",)

    def build(self) -> nn.Module:
        settings = self.settings
        critic = ActionQuantiles(self.layout, len(self.spec.choices), settings.discount_heads, settings.quantiles)
        self.critic = self.networks.trained("critic", critic)
        self.target_critic = self.networks.following("target_critic", critic, tau=settings.tau)
        return critic

    def critic_loss(self, batch: Batch, noise: Tensor) -> CriticLoss:
        next_features, features = self.encode_next(batch), self.encode(batch)
        target = bootstrap(batch.reward, batch.discount, greedy_atoms(self.target_critic.quantiles(next_features)))
        action = batch.action.long().repeat(len(features) // len(batch.action), 1)
        taken = self.critic.quantiles(features).take_along_dim(action.view(-1, 1, 1, 1), dim=1)
        return self.regress(taken.transpose(0, 1), target, features, next_features)

    def value(self, features: Tensor) -> Tensor:
        return greedy_atoms(self.critic.quantiles(features)).mean()
