"""Every setting, with its type, its range and its meaning. Flags and docs/settings.md come from here."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from pixelrl.settings.agents import AGENTS, AgentKind
from pixelrl.settings.expression import canonical
from pixelrl.settings.tasks import canonical_task
from pixelrl.settings.visual_shifts import parse_shifts

COUNT = re.compile(r"([-+]?[\d_]*\.?\d+(?:e[-+]?\d{1,2})?) ?([km]?)")
THOUSANDS = re.compile(r"[1-9]\d{0,2}([, \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]\d{3})+")


def read_count(value: Any) -> Any:
    """Whole numbers as people type them: 1e5, 100_000, 100,000, 100k, 0.1M."""
    text = str(value).strip().lower()
    if THOUSANDS.fullmatch(text):
        text = re.sub(r"\D", "", text)
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError("it could be a decimal or thousands, so leave the point out")
    if match := COUNT.fullmatch(text[:40]):
        number = Decimal(match[1].replace("_", "")) * {"": 1, "k": 1000, "m": 1_000_000}[match[2]]
        if number == number.to_integral_value():
            return int(number)
    raise ValueError("it must be a whole number, such as 100, 1e5 or 100k")


def read_encoder(name: str) -> str:
    if name.lower() in ("small", "deep"):
        return name.lower()
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        raise ValueError("it must be small, deep or MODULE:CLASS")
    return name


Lower = BeforeValidator(lambda text: str(text).strip().lower())
Count = Annotated[int, BeforeValidator(read_count)]
Expression = Annotated[str, AfterValidator(canonical)]
Shifts = Annotated[str, AfterValidator(lambda text: ",".join(map(str, parse_shifts(text))))]
Device = Annotated[str, Lower, Field(pattern=r"^(auto|cpu|mps|cuda(:\d{1,2})?)$")]
BILLION = 10**9


def setting(default: Any, meaning: str, low: float | None = None, high: float | None = None, **extra: Any) -> Any:
    return Field(default, description=meaning, ge=low, le=high, **extra)


class Experiment(BaseModel):
    """The settings that decide the weights. A resume refuses to change them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    task: Annotated[str, AfterValidator(canonical_task)] = setting(
        "cartpole-swingup", "A Control Suite task, or gym:[MODULE:]ID."
    )
    agent: str = setting("tqc", "The learning algorithm; see `pixelrl list`.")
    preset: str = setting("fast", "The defaults of all else: fast, standard, drq or drqv2.")
    seed: Count = setting(1, "Seeds every source of chance.", 0, 2**32 - 1)

    obs: Annotated[Literal["pixels", "state"], Lower] = setting(
        "pixels", "What the agent sees. From state is another benchmark."
    )
    render: Annotated[Literal["lean", "stock"], Lower] = setting(
        "stock", "stock equals physics.render; lean leaves out shadows, reflections and the sky."
    )
    image_size: Count = setting(84, "The side of a stored frame, in pixels.", 16, 512)
    camera: Count = setting(-1, "The suite's camera; -1 takes the one that shows the task.", -1, 99)
    frame_stack: Count = setting(3, "Frames in an observation.", 1, 16)
    action_repeat: Count = setting(2, "Frames that an action is held for.", 1, 1000)
    max_episode_frames: Count = setting(30_000, "Cuts episodes that have no earlier limit of their own.", 1, BILLION)
    average_reward: bool = setting(False, "Learn from rewards divided by the action repeat. Scores are unchanged.")
    reward_clip: float = setting(0.0, "Learn from rewards clipped to this size; 0 for no clipping.", 0)

    aug: Expression = setting("shift", "The augmentation, such as shift(pad=2)+jitter(p=0.5).")
    views: Count = setting(2, "Independently augmented views of each observation.", 1, 16)
    next_obs_aug: Annotated[Literal["independent", "same", "clean"], Lower] = setting(
        "independent", "Whether next_obs gets a draw of its own, the draw of obs, or none."
    )
    strong_aug: Expression = setting("none", "A harder augmentation on top, which never reaches the target.")
    strong_on: Annotated[Literal["critic", "actor+critic"], Lower] = setting("critic", "Who learns on the strong view.")

    encoder: Annotated[str, AfterValidator(read_encoder)] = setting("deep", "small, deep or your own MODULE:CLASS.")
    encoder_channels: Count = setting(16, "Maps of the small encoder's convolution.", 16, 256, multiple_of=16)
    encoder_from: str = setting("", "A run or a policy file whose encoder this run starts from.")
    freeze_encoder: bool = setting(False, "Leave the encoder as it starts.")
    momentum_encoder: bool = setting(True, "Encode next_obs with a slowly following copy.")
    encoder_tau: float = setting(0.05, "How far that copy moves at each step.", high=1, gt=0)
    prediction_weight: float = setting(0.0, "Weight of predicting the reward and the next latent.", 0, 1000)
    latent_weight: float = setting(0.3, "Within that, the weight of the next latent against the reward's.", 0, 1000)
    trunk_size: Count = setting(50, "Each head's Linear, LayerNorm, tanh trunk; 0 for none.", 0, 4096)
    hidden_size: Count = setting(1024, "Width of the heads' two hidden layers.", 1, 8192)
    layer_norm: bool = setting(False, "Normalise the hidden layers.")
    orthogonal_init: bool = setting(False, "Start the heads' weights orthogonal.")

    batch_size: Count = setting(256, "Transitions in an update.", 1, 65_536)
    lr: float = setting(3e-4, "Adam's learning rate.", high=1, gt=0)
    lr_decay_frames: Count = setting(
        0, "The rate falls to a tenth over the second half of these; 0: never.", 0, BILLION
    )
    max_grad_norm: float = setting(0.0, "Clips the critic loss's gradient (all of PPO's); 0 for no clipping.", 0)
    discount: float = setting(0.99, "Gamma, for each agent step.", gt=0, lt=1)
    n_step: Count = setting(1, "Rewards summed before bootstrapping.", 1, 100)
    discount_heads: Count = setting(1, "Learn values for this many discounts, up to gamma.", 1, 32)
    discount_k: float = setting(1.0, "Spaces those discounts: the smaller, the closer to gamma.", 1e-4, 1)
    replay_capacity: Count = setting(1_000_000, "Transitions kept. An episode's first frame counts as one.", 2, BILLION)
    warmup_frames: Count = setting(4000, "Frames of random actions before the first update.", 0, BILLION)
    updates_per_step: float = setting(1.0, "Updates for each agent step.", high=100, gt=0)
    update_every: Count = setting(1, "Agent steps between bursts of those updates. Bursts keep caches warm.", 1, 10_000)
    tau: float = setting(0.005, "How far target networks move at each step.", high=1, gt=0)
    target_every: Count = setting(1, "Updates between those steps.", 1, 100_000)
    actor_every: Count = setting(1, "Critic updates for each actor update.", 1, 100)

    critics: Count = setting(2, "Critics in the ensemble.", 1, 32)
    quantiles: Count = setting(1, "Quantiles of each critic.", 1, 256)
    drop_quantiles: Count = setting(0, "Highest quantiles dropped from the target, for each critic.", 0, 255)
    state_critic: bool = setting(False, "The critics read the simulator's state. This is another benchmark.")
    online_next_action: bool = setting(False, "Draw the next action through the online encoder, as DrQ does.")
    value_networks: Count = setting(1, "State-value networks.", 1, 2)
    temperature: float = setting(0.1, "The entropy weight at the start.", high=1000, gt=0)
    temperature_lr: float = setting(3e-4, "Its learning rate; 0 keeps it fixed.", 0, 1)
    target_entropy: float = setting(-1.0, "The entropy to aim for, for each action dimension.", -20, 0.69)
    log_std_min: float = setting(-10.0, "The lowest log standard deviation of the policy.", -20, 1)

    explore_start: float = setting(0.1, "Exploration at first: the noise's size, or epsilon.", 0, 1)
    explore_end: float = setting(0.1, "Exploration in the end.", 0, 1)
    explore_frames: Count = setting(100_000, "Frames between the two.", 1, BILLION)
    target_actor: bool = setting(False, "Take the next action from a target copy of the actor.")
    target_noise: float = setting(0.0, "Noise on the next action.", 0, 2)
    noise_clip: float = setting(0.5, "The largest that noise may be.", 0, 2)
    scheduled_smoothing: bool = setting(False, "Use the exploration noise in the target and the actor loss (DrQ-v2).")
    saturation_weight: float = setting(0.0, "Weight of keeping a deterministic actor out of tanh's flat ends.", 0, 1000)
    centroids: Count = setting(100, "Centroids of the radial basis.", 2, 1000)
    rbf_beta: float = setting(1.0, "How sharply a centroid's weight falls with distance.", high=1000, gt=0)
    members: Count = setting(0, "Members that share the actuators; 0 for two, or a team's own number.", 0, 64)

    rollout_steps: Count = setting(2048, "Agent steps between rounds of learning.", 2, 1_000_000)
    epochs: Count = setting(10, "Passes over each rollout.", 1, 100)
    gae_lambda: float = setting(0.95, "Lambda of the advantage estimate.", 0, 1)
    ratio_clip: float = setting(0.2, "How far the probability ratio may move from 1.", high=1, gt=0)
    value_clip: float = setting(10.0, "How far a value may move in a round.", gt=0)
    entropy_weight: float = setting(0.001, "Weight of the entropy bonus.", 0, 1)
    consistency_weight: float = setting(0.1, "Weight of agreement between clean and augmented views.", 0, 1000)

    @property
    def kind(self) -> AgentKind:
        return AGENTS[self.agent]

    @property
    def pixels(self) -> str:
        """The benchmark that a score belongs to. Scores under different labels are not comparable."""
        if self.obs == "state":
            return "state"
        label = f"{self.image_size} px" + ("" if ":" in self.task else f" {self.render}")
        return label + f", camera {self.camera}" * (self.camera >= 0) + ", state critic" * self.state_critic


class Config(Experiment):
    """Adds the operational settings, which may change on a resume."""

    frames: Count = setting(500_000, "The budget, in simulator control steps.", 1, BILLION)
    eval_every: Count = setting(50_000, "Frames between evaluations; 0 for only the last.", 0, BILLION)
    eval_episodes: Count = setting(10, "Episodes in an evaluation.", 1, 10_000)
    eval_shifts: Shifts = setting("none", "Visual shifts to evaluate under, such as none,colour,camera:0.2.")
    backgrounds: str = setting("", "Images or videos for the background shift; procedural if empty.")
    log_images: bool = setting(True, "Send images and a rollout to TensorBoard at each evaluation.")
    checkpoint_every: Count = setting(50_000, "Frames between checkpoints; 0 for only the last.", 0, BILLION)
    snapshot_every: Count = setting(0, "Frames between policies kept in snapshots/; 0 for none.", 0, BILLION)
    device: Device = setting("auto", "auto, cpu, cuda, cuda:N or mps.")
    threads: Count = setting(0, "CPU threads, at most; 0 for all that the process may use.", 0, 1024)
    precision: Annotated[Literal["auto", "float32", "bfloat16"], Lower] = setting(
        "auto", "Of updates. auto takes bfloat16 where the hardware has it."
    )
    compile: Annotated[Literal["auto", "on", "off"], Lower] = setting(
        "auto", "auto takes our C++ on a CPU, and torch.compile on CUDA. on also tries the latter on a CPU."
    )
