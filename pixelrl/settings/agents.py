"""The table of agents. An agent is a learning rule, a few traits, its defaults and its options."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class AgentKind:
    rule: str
    summary: str
    options: frozenset[str]
    """The settings that only some agents have, and this one does."""
    defaults: dict[str, Any] = field(default_factory=dict)
    stochastic: bool = False
    distributional: bool = False
    truncates: bool = False
    discrete: bool = False
    on_policy: bool = False
    team: bool = False


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


OFF_POLICY = _names(
    "replay_capacity warmup_frames updates_per_step update_every n_step tau target_every"
    " momentum_encoder encoder_tau prediction_weight latent_weight next_obs_aug strong_aug reward_clip"
)
HEADS = _names("discount_heads discount_k")
EXPLORING = _names("explore_start explore_end explore_frames")
ACTOR_CRITIC = OFF_POLICY | HEADS | _names("critics actor_every strong_on")
ENTROPY = ACTOR_CRITIC | _names("temperature temperature_lr target_entropy log_std_min")
SOFT = ENTROPY | _names("state_critic online_next_action")
DETERMINISTIC = (
    ACTOR_CRITIC | EXPLORING | _names("target_actor target_noise noise_clip scheduled_smoothing saturation_weight")
)
QUANTILES = _names("quantiles")
PPO = _names("rollout_steps epochs gae_lambda ratio_clip value_clip entropy_weight consistency_weight")

QR = {"quantiles": 25}
TD3 = {"target_actor": True, "target_noise": 0.2, "actor_every": 2, "target_every": 2}
DDPG = {"target_actor": True, "critics": 1, "max_grad_norm": 1.0}
EPSILON = {"explore_start": 1.0, "explore_end": 0.05}
AC = "actor-critic"

AGENTS = {
    "tqc": AgentKind(
        AC,
        "truncated quantile critics, the main agent",
        SOFT | QUANTILES | {"drop_quantiles"},
        QR | {"drop_quantiles": 2},
        stochastic=True,
        distributional=True,
        truncates=True,
    ),
    "sac": AgentKind(AC, "soft actor-critic with twin critics", SOFT, stochastic=True),
    "td3": AgentKind(AC, "deterministic actor, twin critics, smoothed target", DETERMINISTIC, TD3),
    "ddpg": AgentKind(AC, "deterministic actor, one critic", DETERMINISTIC, DDPG),
    "qr-sac": AgentKind(AC, "sac with quantile critics", SOFT | QUANTILES, QR, stochastic=True, distributional=True),
    "qr-td3": AgentKind(AC, "td3 with quantile critics", DETERMINISTIC | QUANTILES, TD3 | QR, distributional=True),
    "qr-ddpg": AgentKind(AC, "ddpg with a quantile critic", DETERMINISTIC | QUANTILES, DDPG | QR, distributional=True),
    "sac-v": AgentKind("sac-v", "sac with a value network", ENTROPY | {"value_networks"}, stochastic=True),
    "qr-dqn": AgentKind(
        "qr-dqn",
        "quantile Q-learning, for discrete actions",
        OFF_POLICY | HEADS | EXPLORING | QUANTILES,
        EPSILON | QR,
        distributional=True,
        discrete=True,
    ),
    "rbf-dqn": AgentKind(
        "rbf-dqn",
        "Q-learning of continuous actions, without an actor",
        OFF_POLICY | EXPLORING | _names("centroids rbf_beta"),
        EPSILON,
    ),
    "ppo": AgentKind(
        "ppo",
        "on-policy, with a clipped ratio",
        PPO,
        {"batch_size": 64, "max_grad_norm": 0.5, "views": 1},
        on_policy=True,
    ),
    "maddpg": AgentKind(
        "maddpg",
        "a team of actors, each with a central critic",
        OFF_POLICY | EXPLORING | _names("members actor_every saturation_weight"),
        {"explore_start": 0.3},
        team=True,
    ),
}
OPTIONS = frozenset().union(*(kind.options for kind in AGENTS.values()))
