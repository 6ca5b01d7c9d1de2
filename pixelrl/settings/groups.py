"""The settings that every run has, in the groups that its parts are given. environment.py has one more."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from pixelrl.settings.fields import BILLION, Count, Expression, Lower, Settings, names_a_class, setting
from pixelrl.settings.visual_shifts import parse_shifts

Shifts = Annotated[str, AfterValidator(lambda text: ",".join(map(str, parse_shifts(text))))]
Device = Annotated[str, Lower, Field(pattern=r"^(auto|cpu|mps|cuda(:\d{1,2})?)$")]


def read_encoder(name: str) -> str:
    if name.lower() in ("small", "deep"):
        return name.lower()
    if not names_a_class(name):
        raise ValueError("it must be small, deep or MODULE:CLASS")
    return name


class RecipeSettings(Settings):
    agent: str = setting("tqc", "The learning algorithm: see `pixelrl list`, or give your own MODULE:CLASS.")
    preset: str = setting("fast", "The defaults of all else: fast, ablation, robust, dmc100k, standard, drq or drqv2.")
    seed: Count = setting(1, "Seeds every source of chance.", 0, 2**32 - 1)


class ViewSettings(Settings):
    aug: Expression = setting("shift", "The augmentation, such as shift(pad=2)+jitter(p=0.5).")
    views: Count = setting(2, "Independently augmented views of each observation.", 1, 16)


class NetworkSettings(Settings):
    encoder: Annotated[str, AfterValidator(read_encoder)] = setting("deep", "small, deep or your own MODULE:CLASS.")
    encoder_channels: Count = setting(16, "Maps of the small encoder's convolution.", 16, 256, multiple_of=16)
    last_actions: Count = setting(0, "How many of its last actions the policy is given beside what it sees.", 0, 16)
    init_from: str = setting("", "A run or a policy file whose policy this run starts from, with any critics it has.")
    encoder_from: str = setting("", "A run or a policy file whose encoder this run starts from.")
    freeze_encoder: bool = setting(False, "Leave the encoder as it starts.")
    trunk_size: Count = setting(50, "Each head's Linear, LayerNorm, tanh trunk; 0 for none.", 0, 4096)
    hidden_size: Count = setting(1024, "Width of the heads' two hidden layers.", 1, 8192)
    layer_norm: bool = setting(False, "Normalise the hidden layers.")
    orthogonal_init: bool = setting(False, "Start the heads' weights orthogonal.")


class LearningSettings(Settings):
    batch_size: Count = setting(256, "Transitions in an update.", 1, 65_536)
    optimiser: Annotated[Literal["adam", "soap"], Lower] = setting(
        "adam", "soap is Adam along the principal axes of each layer's gradients. It learns more from an update."
    )
    value_optimiser: Annotated[Literal["adam", "same"], Lower] = setting(
        "adam", "The optimiser of the critics' last layer. Under soap, adam lets their values grow much sooner."
    )
    lr: float = setting(3e-4, "The learning rate.", high=1, gt=0)
    lr_decay_frames: Count = setting(
        0, "The learning rate falls to a tenth over the second half of this many frames; 0 for no decay.", 0, BILLION
    )
    max_grad_norm: float = setting(0.0, "Clips the critic loss's gradient (all of PPO's); 0 for no clipping.", 0)
    discount: float = setting(0.99, "Gamma, for each agent step.", gt=0, lt=1)
    average_reward: bool = setting(False, "Learn from rewards divided by the action repeat. Scores are unchanged.")
    scale_rewards: bool = setting(False, "Learn from rewards divided by their size so far. Scores are unchanged.")

    def decayed(self, frames: int) -> float:
        """How far the learning rate's decay has come, from 0 to 1."""
        return min(max(2 * frames / self.lr_decay_frames - 1, 0), 1) if self.lr_decay_frames else 0


class ScheduleSettings(Settings):
    frames: Count = setting(500_000, "The budget, in simulator control steps.", 1, BILLION)
    eval_every: Count = setting(
        50_000, "Frames between evaluations; 0 for only the last. A short run lowers it.", 0, BILLION
    )
    checkpoint_every: Count = setting(
        50_000, "Frames between checkpoints, which also come every two minutes; 0 for only the last.", 0, BILLION
    )
    snapshot_every: Count = setting(0, "Frames between policies kept in snapshots/; 0 for none.", 0, BILLION)
    assume_success: bool = setting(False, "Take each demonstration without rewards as a success, worth 1 at its end.")


class EvaluationSettings(Settings):
    eval_episodes: Count = setting(
        10, "Episodes in an evaluation; unless given, 30 with DMControl-GB's shifts.", 1, 10_000
    )
    eval_shifts: Shifts = setting("none", "Visual shifts to evaluate under, such as none,colour,camera:0.2.")
    backgrounds: str = setting("", "Images or videos for those shifts; procedural if empty.")
    gb_data: str = setting("", "DMControl-GB's folder src/env/data, with the colours and videos of its four shifts.")
    log_images: bool = setting(True, "Send images and a rollout to TensorBoard at each evaluation.")


class MachineSettings(Settings):
    env_timeout: float = setting(
        120.0, "Seconds to wait for a step or a reset, before the run saves and stops.", high=86_400, gt=0
    )
    device: Device = setting("auto", "auto, cpu, cuda, cuda:N or mps. auto never takes mps.")
    threads: Count = setting(0, "CPU threads, at most; 0 for all that the process may use.", 0, 1024)
    precision: Annotated[Literal["auto", "float32", "bfloat16"], Lower] = setting(
        "auto", "The precision of matrix products. auto takes bfloat16 where the hardware has it."
    )
    compile: Annotated[Literal["auto", "on", "off"], Lower] = setting(
        "auto", "auto uses C++ on a CPU and torch.compile on CUDA; on uses torch.compile anywhere."
    )
