"""RBF-DQN: Q is interpolated between centroids, so the best continuous action is one of those."""

from torch import Tensor, nn

from pixelrl.agents.critics import CriticLoss
from pixelrl.agents.greedy import EpsilonGreedy
from pixelrl.agents.losses import rbf_values
from pixelrl.agents.targets import bootstrap
from pixelrl.core import Batch
from pixelrl.networks.mlp import Head
from pixelrl.settings.options import RadialDQNSettings

CENTROID_LR_SHARE = 0.1


class RadialCritic(nn.Module):
    """Puts together two heads that learn at different rates. It has no weights of its own."""

    def __init__(self, centroids: nn.Module, values: nn.Module, beta: float) -> None:
        super().__init__()
        self.centroids, self.values, self.beta = centroids, values, beta

    def rate(self, features: Tensor, actions: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The actions, by default the centroids themselves, and their Q."""
        values = self.values(features)
        centroids = self.centroids(features).tanh().unflatten(-1, (values.shape[-1], -1))
        actions = centroids if actions is None else actions
        return actions, rbf_values(centroids, values, actions, self.beta)

    def forward(self, features: Tensor) -> Tensor:
        centroids, rating = self.rate(features)
        return centroids.gather(1, rating.argmax(-1).view(-1, 1, 1).expand(-1, 1, centroids.shape[-1]))[:, 0]


class RadialDQN(EpsilonGreedy):
    settings: RadialDQNSettings
    critic: RadialCritic

    def build(self) -> nn.Module:
        settings, networks = self.settings, self.networks
        centroids = Head(self.layout, settings.centroids * self.spec.action_size)
        networks.trained("centroids", centroids, lr_share=CENTROID_LR_SHARE)
        values = networks.trained("values", Head(self.layout, settings.centroids, values=True))
        self.critic = RadialCritic(centroids, values, settings.rbf_beta)
        self.target_critic = RadialCritic(
            networks.following("target_centroids", centroids, tau=settings.tau),
            networks.following("target_values", values, tau=settings.tau),
            settings.rbf_beta,
        )
        return self.critic

    def critic_loss(self, batch: Batch, noise: Tensor) -> CriticLoss:
        next_features, features = self.encode_next(batch), self.encode(batch)
        best = self.target_critic.rate(next_features)[1].amax(-1)
        target = bootstrap(batch.reward, batch.discount, best.view(-1, 1, 1))
        action = batch.action.repeat(len(features) // len(batch.action), 1)
        values = self.critic.rate(features, action.unsqueeze(1))[1].view(1, -1, 1, 1)
        return self.regress(values, target, features, next_features)

    def value(self, features: Tensor) -> Tensor:
        return self.critic.rate(features)[1].amax(-1)
