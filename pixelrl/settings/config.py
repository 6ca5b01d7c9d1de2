"""The settings that every run has, and a run's whole configuration. Flags and docs/settings.md come from these."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, ConfigDict, Field

from pixelrl.settings.env_args import canonical_env_args
from pixelrl.settings.fields import BILLION, Count, Expression, Lower, Settings, names_a_class, setting
from pixelrl.settings.observed import (
    ALL,
    DEFAULT_CAMERA,
    GUESSED,
    canonical_cameras,
    canonical_images,
    canonical_ranges,
    canonical_vectors,
)
from pixelrl.settings.options import StateCritic
from pixelrl.settings.tasks import canonical_task
from pixelrl.settings.visual_shifts import parse_shift, parse_shifts

SCORING = ("eval_episodes", "eval_shifts", "backgrounds")
Group = TypeVar("Group", bound=Settings)
Shifts = Annotated[str, AfterValidator(lambda text: ",".join(map(str, parse_shifts(text))))]
Device = Annotated[str, Lower, Field(pattern=r"^(auto|cpu|mps|cuda(:\d{1,2})?)$")]


def read_encoder(name: str) -> str:
    if name.lower() in ("small", "deep"):
        return name.lower()
    if not names_a_class(name):
        raise ValueError("it must be small, deep or MODULE:CLASS")
    return name


class Experiment(Settings):
    """The settings that decide the weights. A resume refuses to change them."""

    task: Annotated[str, AfterValidator(canonical_task)] = setting(
        "cartpole-swingup", "A task of dm_control's, or gym:[MODULE:]ID."
    )
    env_args: Annotated[str, AfterValidator(canonical_env_args)] = setting(
        "", "For a Gymnasium task's constructor, such as camera_name=corner2,width=64."
    )
    agent: str = setting("tqc", "The learning algorithm: see `pixelrl list`, or give your own MODULE:CLASS.")
    preset: str = setting("fast", "The defaults of all else: fast, robust, dmc100k, standard, drq or drqv2.")
    seed: Count = setting(1, "Seeds every source of chance.", 0, 2**32 - 1)

    obs: Annotated[Literal["pixels", "state"], Lower] = setting(
        "pixels", "What the agent sees. From state is another benchmark."
    )
    images: Annotated[str, AfterValidator(canonical_images)] = setting(
        GUESSED, "Which of a Gymnasium observation's images to see: all, or names. render takes render()."
    )
    image_range: Annotated[str, AfterValidator(canonical_ranges)] = setting(
        "", "The values that become black and white, in place of a space's bounds: 0:5, or depth=0:5."
    )
    vectors: Annotated[str, AfterValidator(canonical_vectors)] = setting(
        "", "Observations to see beside the images, such as joints,goal[0:3]. This is another benchmark."
    )
    render: Annotated[Literal["lean", "coarse", "stock", "auto"], Lower] = setting(
        "stock", "stock equals physics.render; coarse nearly does; lean has no shadows or sky; auto is lean if it can."
    )
    image_size: Count = setting(84, "The side of a stored frame, in pixels.", 16, 512)
    render_size: Count = setting(
        0, "Draw a task of dm_control's at this side, and shrink it to --image-size; 0 draws at that size.", 0, 1024
    )
    camera: Annotated[Any, AfterValidator(canonical_cameras)] = setting(
        -1, "MuJoCo's cameras, by name or number, such as 0,1. -1 or default is the task's own."
    )
    train_shift: Annotated[str, AfterValidator(lambda text: str(parse_shift(text)))] = setting(
        "none", "A visual shift to train under, such as colour+camera:0.2."
    )
    train_backgrounds: str = setting("", "Images or videos for that shift; procedural if empty.")
    frame_stack: Count = setting(3, "Frames in an observation.", 1, 16)
    action_repeat: Count = setting(2, "Frames that an action is held for.", 1, 1000)
    envs: Count = setting(1, "Environments that take turns. Above 1, each runs in a worker process.", 1, 256)
    max_episode_frames: Count = setting(30_000, "Cuts episodes that have no earlier limit of their own.", 1, BILLION)
    episode_starts: Count = setting(
        1, "Resets in each training episode of a suite task, evenly spaced. Evaluation's have one.", 1, 100
    )
    average_reward: bool = setting(False, "Learn from rewards divided by the action repeat. Scores are unchanged.")
    scale_rewards: bool = setting(False, "Learn from rewards divided by their size so far. Scores are unchanged.")

    aug: Expression = setting("shift", "The augmentation, such as shift(pad=2)+jitter(p=0.5).")
    views: Count = setting(2, "Independently augmented views of each observation.", 1, 16)

    encoder: Annotated[str, AfterValidator(read_encoder)] = setting("deep", "small, deep or your own MODULE:CLASS.")
    encoder_channels: Count = setting(16, "Maps of the small encoder's convolution.", 16, 256, multiple_of=16)
    encoder_from: str = setting("", "A run or a policy file whose encoder this run starts from.")
    freeze_encoder: bool = setting(False, "Leave the encoder as it starts.")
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


class Config(Experiment):
    """Adds the operational settings, which may change on a resume, and the agent's and its auxiliary losses' own.

    Those of a user's class are held as text, so that a run can be read without importing it.
    """

    model_config = ConfigDict(extra="allow")

    frames: Count = setting(500_000, "The budget, in simulator control steps.", 1, BILLION)
    eval_every: Count = setting(50_000, "Frames between evaluations; 0 for only the last.", 0, BILLION)
    eval_episodes: Count = setting(10, "Episodes in an evaluation.", 1, 10_000)
    eval_shifts: Shifts = setting("none", "Visual shifts to evaluate under, such as none,colour,camera:0.2.")
    backgrounds: str = setting("", "Images or videos for those shifts; procedural if empty.")
    log_images: bool = setting(True, "Send images and a rollout to TensorBoard at each evaluation.")
    checkpoint_every: Count = setting(50_000, "Frames between checkpoints; 0 for only the last.", 0, BILLION)
    snapshot_every: Count = setting(0, "Frames between policies kept in snapshots/; 0 for none.", 0, BILLION)
    env_timeout: float = setting(
        120.0, "Seconds to wait for a worker's step, before the run saves and stops.", high=86_400, gt=0
    )
    device: Device = setting("auto", "auto, cpu, cuda, cuda:N or mps. auto never takes mps.")
    threads: Count = setting(0, "CPU threads, at most; 0 for all that the process may use.", 0, 1024)
    precision: Annotated[Literal["auto", "float32", "bfloat16"], Lower] = setting(
        "auto", "Of the factors of an update's products. auto takes bfloat16 where the hardware has it."
    )
    compile: Annotated[Literal["auto", "on", "off"], Lower] = setting(
        "auto", "auto takes our C++ on a CPU, and torch.compile on CUDA. on takes the latter anywhere."
    )

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    def has(self, group: type[Settings]) -> bool:
        return group.model_fields.keys() <= self.options.keys()

    def part(self, group: type[Group]) -> Group:
        """This run's values of a group of options. One that its agent lacks has its default, which does nothing."""
        return group.model_validate({name: self.options[name] for name in group.model_fields if name in self.options})

    def experiment(self) -> dict[str, Any]:
        """The settings that decide the weights."""
        return {name: getattr(self, name) for name in Experiment.model_fields} | self.options

    def changed(self, **changes: Any) -> Self:
        """A copy, unchecked. Options that this run lacks are left out."""
        return self.model_copy(update={k: v for k, v in changes.items() if k in vars(self) or k in self.options})

    @property
    def cameras(self) -> list[str]:
        return [DEFAULT_CAMERA] if self.camera == -1 else str(self.camera).split(",")

    @property
    def look(self) -> str:
        """How a MuJoCo scene is drawn."""
        return "lean" if self.render == "auto" else self.render

    @property
    def drawn_size(self) -> int:
        return self.render_size or self.image_size

    @property
    def pixels(self) -> str:
        """The benchmark that a score belongs to. Scores under different labels are not comparable.

        It names the size that is drawn: shrinking that is the agent's own choice, as a strided convolution is.
        """
        if self.obs == "state":
            return "state"
        # Only the environment could tell whether these two have any effect on it.
        unsaid = ":" in self.task and (self.render == "auto" or self.images == GUESSED)
        return (
            f"{self.drawn_size} px"
            + f" {self.look}" * (not unsaid)
            + f", images {self.images}" * (self.images not in (ALL, GUESSED))
            + f", camera {self.camera}" * (self.camera != -1)
            + f", with vectors {self.vectors}" * bool(self.vectors)
            + ", state critic" * self.part(StateCritic).state_critic
        )
