"""The settings of an environment: the task, what the agent sees of it, and how long an episode is."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator

from pixelrl.errors import InputError
from pixelrl.settings.env_args import canonical_env_args
from pixelrl.settings.fields import BILLION, Count, Lower, Settings, setting
from pixelrl.settings.observed import (
    ALL,
    DEFAULT_CAMERA,
    OWN_PICTURE,
    canonical_cameras,
    canonical_images,
    canonical_ranges,
    canonical_vectors,
)
from pixelrl.settings.tasks import Task, canonical_task, parse_task
from pixelrl.settings.visual_shifts import WITH_PICTURES, parse_shift
from pixelrl.spec import EnvSpec, Fovea


def least_side(image_size: int, fovea: float) -> int:
    """Of a picture that has a pixel for each of those at a frame's magnified centre."""
    return math.ceil(round(image_size * fovea, 6))


class EnvSettings(Settings):
    task: Annotated[str, AfterValidator(canonical_task)] = setting(
        "cartpole-swingup", "A task of dm_control's, or gym:[MODULE:]ID."
    )
    env_args: Annotated[str, AfterValidator(canonical_env_args)] = setting(
        "", "For a Gymnasium task's constructor, such as camera_name=corner2,width=64."
    )
    obs: Annotated[Literal["pixels", "state"], Lower] = setting(
        "pixels", "What the agent sees. From state is another benchmark."
    )
    images: Annotated[str, AfterValidator(canonical_images)] = setting(
        ALL, "Which of a Gymnasium observation's images to see: all, or names. render takes render()."
    )
    image_range: Annotated[str, AfterValidator(canonical_ranges)] = setting(
        "", "The values that become black and white, in place of a space's bounds: 0:5, or depth=0:5."
    )
    vectors: Annotated[str, AfterValidator(canonical_vectors)] = setting(
        "", "Observations to see beside the images, such as joints,goal[0:3]. This is another benchmark."
    )
    render: Annotated[Literal["lean", "coarse", "quick", "traced", "stock", "own", "auto"], Lower] = setting(
        "stock",
        "stock equals physics.render; coarse nearly does, and so does quick, whose runs are scored on stock;"
        " traced is quick, also for the score; lean has no shadows or sky;"
        " own is a Gymnasium task's render() as it is; auto is lean if it can.",
    )
    image_size: Count = setting(84, "The side of a stored frame, in pixels.", 16, 512)
    render_size: Count = setting(
        0, "Draw a MuJoCo scene at this side, and shrink it to --image-size; 0 draws no more than is needed.", 0, 1024
    )
    fovea: float = setting(
        1.0, "Magnify a picture's centre so many times as it is shrunk, and squeeze its rim; 1 shrinks it evenly.", 1, 4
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
    episode_starts: Count = setting(1, "Resets in each training episode, evenly spaced. Evaluation's have one.", 1, 100)
    real_time: float = setting(
        0.0,
        "Act this many times a second by the clock, and learn in between; 0 for as fast as the environment steps.",
        0,
        1000,
    )

    @property
    def parsed_task(self) -> Task:
        return parse_task(self.task)

    @property
    def cameras(self) -> list[str]:
        return [DEFAULT_CAMERA] if self.camera == -1 else str(self.camera).split(",")

    @property
    def look(self) -> str:
        """How a MuJoCo scene is drawn."""
        return {"auto": "lean", "traced": "quick"}.get(self.render, self.render)

    @property
    def scored_render(self) -> str:
        """`quick` stands in for `stock` in training, so the score is earned on the real thing."""
        return "stock" if self.render == "quick" else self.render

    @property
    def drawn_size(self) -> int:
        return self.render_size or self.least_drawn_size

    @property
    def least_drawn_size(self) -> int:
        return least_side(self.image_size, self.fovea)

    @property
    def image_fovea(self) -> Fovea | None:
        return Fovea(self.fovea, self.drawn_size) if self.fovea > 1 else None

    @property
    def pixels(self) -> str:
        """The benchmark that a score belongs to. Scores under different labels are not comparable.

        It names the size that is drawn: shrinking that is the agent's own choice, as a strided convolution is.
        """
        if self.obs == "state":
            return "state"
        label = f"{self.drawn_size} px"
        if self.render not in ("auto", OWN_PICTURE) or not self.parsed_task.is_gymnasium:  # which may have no look
            label += " " + {"quick": "stock, trained on quick", "auto": self.look}.get(self.render, self.render)
        if self.images != ALL:
            label += f", images {self.images}"
        if self.camera != -1:
            label += f", camera {self.camera}"
        if self.vectors:
            label += f", with vectors {self.vectors}"
        return label

    def check_environment(self) -> None:
        """Refuse what does not go together."""
        if self.episode_starts > 1 and self.parsed_task.kind == "manipulation":
            raise InputError(f"--episode-starts is not for manipulation tasks. Leave it out for {self.task}.")
        if self.env_args and not self.parsed_task.is_gymnasium:
            raise InputError(f"--env-args is for Gymnasium tasks, and {self.task} takes none. Leave it out.")
        if self.images != ALL and (not self.parsed_task.is_gymnasium or self.obs == "state"):
            raise InputError("--images is for a Gymnasium task's pixels. Leave it out; --camera chooses dm_control's.")
        if self.render == "quick" and self.real_time:
            raise InputError(
                "--render quick is scored in a second environment, which --real-time forbids. Give traced."
            )
        if self.render == OWN_PICTURE and not self.parsed_task.is_gymnasium:
            raise InputError(f"--render own is for Gymnasium tasks. For {self.task}'s own pixels, give --render stock.")
        if self.render == OWN_PICTURE and self.camera != -1:
            raise InputError("--render own takes the environment's own camera. Leave out it, or --camera.")
        if self.render_size and self.render == OWN_PICTURE:
            raise InputError("--render own takes the environment's own size. Leave out it, or --render-size.")
        if self.drawn_size < self.image_size:
            raise InputError(
                f"--render-size {self.render_size} is less than --image-size {self.image_size}, and frames only shrink."
                " Raise it, or give --render-size 0."
            )
        if self.drawn_size < self.least_drawn_size:
            raise InputError(
                f"--fovea {self.fovea:g} at --image-size {self.image_size} needs a picture of"
                f" {self.least_drawn_size} px, and --render-size is {self.render_size}. Raise that, or lower --fovea."
            )
        if self.image_range and not self.parsed_task.is_gymnasium:
            raise InputError(f"--image-range is for Gymnasium tasks, and {self.task} needs none. Leave it out.")
        if self.real_time and not self.parsed_task.is_gymnasium:
            raise InputError(f"--real-time is for Gymnasium tasks, and {self.task} is none. Leave it out.")
        if self.real_time and self.envs > 1:
            raise InputError(f"--real-time drives one environment. Leave out it, or --envs {self.envs}.")
        if self.train_backgrounds and not parse_shift(self.train_shift).has(WITH_PICTURES):
            raise InputError(f"--train-backgrounds needs a --train-shift that shows them: {', '.join(WITH_PICTURES)}.")


class EnvSetup(EnvSettings):
    """All that an environment is made from: its own settings, and the few facts that it needs about the run."""

    seed: int
    backgrounds: str
    gb_data: str
    env_timeout: float
    agent: str
    """Its name, for messages."""
    agent_actions: tuple[str, ...]
    """The kinds that it declares: continuous, discrete or both."""
    members: int | None
    """None unless the agent is a team. 0 leaves their number to the environment."""
    state_critic: bool
    aug: str
    strong_aug: str = "none"
    trained: EnvSpec | None = None
    """Of the run that it is opened for, if that has begun. Images and actions go on meaning what they meant there."""

    def refuse_in_a_new_run(self, problem: str) -> None:
        """For settings that work, but are surely a slip. A run that has begun with them cannot change them."""
        if not self.trained:
            raise InputError(problem)

    def changed(self, **changes: Any) -> Self:
        """A copy, unchecked."""
        return self.model_copy(update=changes)
