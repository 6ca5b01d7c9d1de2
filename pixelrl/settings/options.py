"""The settings that only some agents and auxiliary losses have. Each one's class says which."""

from collections.abc import Collection
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator

from pixelrl.errors import unknown
from pixelrl.settings.fields import BILLION, Count, Expression, Lower, Settings, names_a_class, setting

MOST_UPDATES_PER_STEP = 100


def read_auxiliary(text: str) -> str:
    names = [name.strip() if ":" in name else name.strip().lower() for name in text.split("+")]
    for name in names:
        if name not in ("none", *AUXILIARIES) and not names_a_class(name):
            raise unknown("auxiliary loss", name, ["none", *AUXILIARIES, "MODULE:CLASS"])
    return "+".join(name for name in dict.fromkeys(names) if name != "none") or "none"


class FeedSettings(Settings):
    """An agent declares what it learns from by deriving its settings from one of this class's two subclasses."""

    replays: ClassVar[bool]
    """It learns from a replay of past steps, and not from the newest rollout alone."""


class RolloutSettings(FeedSettings):
    replays = False

    rollout_steps: Count = setting(2048, "Agent steps between rounds of learning.", 2, 1_000_000)


class OffPolicySettings(FeedSettings):
    replays = True

    replay_capacity: Count = setting(1_000_000, "Transitions kept. An episode's first frame counts as one.", 2, BILLION)
    warmup_frames: Count = setting(
        4000, "Frames of random actions before the first update. Unless given, at most a fifth of --frames.", 0, BILLION
    )
    demonstrations: str = setting("", "A folder of Minari's or LeRobot's episodes, which fill half of each batch.")
    demonstration_episodes: Count = setting(0, "Use only the first N demonstrations; 0 for all.", 0, BILLION)
    updates_per_step: float = setting(1.0, "Updates for each agent step.", high=MOST_UPDATES_PER_STEP, gt=0)
    update_every: Count = setting(1, "Agent steps between bursts of updates. Acting lags one burst.", 1, 10_000)
    recency: float = setting(1.0, "Favours new transitions: at 2, the newest quarter fills half of a batch.", 1, 4)
    n_step: Count = setting(1, "Rewards summed before bootstrapping.", 1, 100)
    reward_clip: float = setting(0.0, "Learn from rewards clipped to this size; 0 for no clipping.", 0)
    next_obs_aug: Annotated[Literal["independent", "same", "clean"], Lower] = setting(
        "independent", "Whether next_obs gets a draw of its own, the draw of obs, or none."
    )
    aug_until: Count = setting(0, "Frames after which --aug is no longer applied; 0 for never.", 0, BILLION)
    strong_aug: Expression = setting("none", "A harder augmentation on top, which never reaches the target.")
    strong_after: Count = setting(
        0, "Frames before the strong view begins. Under robust, unless given, two fifths of --frames.", 0, BILLION
    )
    invariance_weight: float = setting(0.0, "Weight of giving a strong view the weak view's features.", 0, 1000)
    momentum_encoder: bool = setting(True, "Encode next_obs with a slowly following copy.")
    encoder_tau: float = setting(0.05, "The momentum encoder's Polyak rate.", high=1, gt=0)
    tau: float = setting(0.005, "The target networks' Polyak rate.", high=1, gt=0)
    target_every: Count = setting(1, "Updates between target updates.", 1, 100_000)
    auxiliary: Annotated[str, AfterValidator(read_auxiliary)] = setting(
        "prediction", "Extra losses for the encoder, joined by +: prediction, curl, MODULE:CLASS, or none."
    )


def feed_of(names: Collection[str]) -> type[OffPolicySettings | RolloutSettings]:
    """The feed that an agent with these settings has declared. A stored run is so read without importing its agent."""
    return RolloutSettings if RolloutSettings.model_fields.keys() <= set(names) else OffPolicySettings


class Horizons(Settings):
    discount_heads: Count = setting(1, "Learn values for this many discounts, up to gamma.", 1, 32)
    discount_k: float = setting(1.0, "Spaces those discounts: the smaller, the closer to gamma.", 1e-4, 1)


class Quantiles(Settings):
    quantiles: Count = setting(1, "Quantiles of each critic.", 1, 256)


class ActorDelay(Settings):
    actor_every: Count = setting(1, "Critic updates for each actor update.", 1, 100)


class ActorCritic(OffPolicySettings, Horizons, ActorDelay):
    critics: Count = setting(2, "Critics in the ensemble.", 1, 32)
    noise_hold: Count = setting(1, "The most steps that a draw of exploration noise is held for.", 1, 1000)
    strong_on: Annotated[Literal["critic", "actor+critic"], Lower] = setting(
        "critic", "Which networks learn from the strong view."
    )


class Entropy(Settings):
    temperature: float = setting(0.1, "The entropy weight at the start.", high=1000, gt=0)
    temperature_lr: float = setting(3e-4, "The temperature's learning rate; 0 keeps it fixed.", 0, 1)
    target_entropy: float = setting(-1.0, "The entropy to aim for, for each action dimension.", -20, 0.69)
    entropy_fall: float = setting(0.0, "How far that target falls while the learning rate does.", 0, 20)
    log_std_min: float = setting(-10.0, "The lowest log standard deviation of the policy.", -20, 1)


class StateCritic(Settings):
    state_critic: bool = setting(False, "The critics read the simulator's state. This is another benchmark.")


class Exploring(Settings):
    explore_start: float = setting(0.1, "Exploration at first: the noise's size, or epsilon.", 0, 1)
    explore_end: float = setting(0.1, "Exploration in the end.", 0, 1)
    explore_frames: Count = setting(100_000, "Frames over which exploration decays.", 1, BILLION)

    def exploration(self, frames: int) -> float:
        """The noise's standard deviation, or the chance of a random action."""
        return self.explore_start + min(frames / self.explore_frames, 1) * (self.explore_end - self.explore_start)


class Saturation(Settings):
    saturation_weight: float = setting(0.0, "Weight of keeping a deterministic actor out of tanh's flat ends.", 0, 1000)


class SACSettings(ActorCritic, Entropy, StateCritic):
    online_next_action: bool = setting(False, "Draw the next action through the online encoder, as DrQ does.")


class QuantileSACSettings(SACSettings, Quantiles):
    pass


class TQCSettings(QuantileSACSettings):
    drop_quantiles: Count = setting(0, "Highest quantiles dropped from the target, for each critic.", 0, 255)


class ValueSACSettings(ActorCritic, Entropy):
    value_networks: Count = setting(1, "State-value networks.", 1, 2)


class DDPGSettings(ActorCritic, Exploring, Saturation):
    target_actor: bool = setting(False, "Take the next action from a target copy of the actor.")
    target_noise: float = setting(0.0, "Noise on the next action.", 0, 2)
    noise_clip: float = setting(0.5, "The clip on the next action's noise.", 0, 2)
    scheduled_smoothing: bool = setting(False, "Use the exploration noise in the target and the actor loss (DrQ-v2).")


class QuantileDDPGSettings(DDPGSettings, Quantiles):
    pass


class QuantileDQNSettings(OffPolicySettings, Horizons, Exploring, Quantiles):
    pass


class RadialDQNSettings(OffPolicySettings, Exploring):
    centroids: Count = setting(100, "Centroids of the radial basis.", 2, 1000)
    rbf_beta: float = setting(1.0, "How sharply a centroid's weight falls with distance.", high=1000, gt=0)


class MADDPGSettings(OffPolicySettings, ActorDelay, Exploring, Saturation):
    members: Count = setting(0, "Members that share the actuators; 0 for two, or a team's own number.", 0, 64)


class PPOSettings(RolloutSettings):
    epochs: Count = setting(10, "Passes over each rollout.", 1, 100)
    gae_lambda: float = setting(0.95, "Lambda of the advantage estimate.", 0, 1)
    ratio_clip: float = setting(0.2, "How far the probability ratio may move from 1.", high=1, gt=0)
    value_clip: float = setting(10.0, "How far a value may move in a round.", gt=0)
    entropy_weight: float = setting(0.001, "Weight of the entropy bonus.", 0, 1)
    consistency_weight: float = setting(0.1, "Weight of agreement between clean and augmented views.", 0, 1000)


class PredictionSettings(Settings):
    prediction_weight: float = setting(0.0, "Weight of predicting the reward and the next latent.", 0, 1000)
    latent_weight: float = setting(0.3, "The next latent's weight within the prediction loss.", 0, 1000)
    recall_weight: float = setting(0.0, "The last action's weight within the prediction loss.", 0, 1000)


class CURLSettings(Settings):
    curl_weight: float = setting(1.0, "Weight of CURL's contrastive loss.", high=1000, gt=0)


AUXILIARIES: dict[str, type[Settings]] = {"prediction": PredictionSettings, "curl": CURLSettings}
