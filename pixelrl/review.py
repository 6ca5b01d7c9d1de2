"""Looking at a trained policy again: scores under visual shifts, and a video."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from torch import nn

from pixelrl.core import Array
from pixelrl.envs.make import make_env
from pixelrl.errors import InputError
from pixelrl.images import enlarge
from pixelrl.policy import open_policy
from pixelrl.run_folder import EPISODE_COLUMNS, RunFolder, csv_text, read_rows, write_atomically
from pixelrl.settings.config import Config
from pixelrl.settings.shifts import Shift
from pixelrl.terminal import note
from pixelrl.training.evaluation import episode_returns, play
from pixelrl.training.hardware import use_threads

VIDEO_SIDE = 480
VIDEO_FPS = 25
CODECS = {".mp4": "mp4v", ".avi": "MJPG"}


def remember(folder: RunFolder, frames: int, shift: Shift, returns: Sequence[float]) -> None:
    """Keep the returns for reports. They are not in eval.csv, whose last row is the run's score."""
    path = folder / "later_episodes.csv"
    others = [
        list(row.values()) for row in read_rows(path) if (row["frames"], row["shift"]) != (str(frames), str(shift))
    ]
    rows = [(frames, shift, episode, round(value, 4)) for episode, value in enumerate(returns)]
    try:
        write_atomically(path, csv_text([EPISODE_COLUMNS, *others, *rows]))
    except OSError as error:
        note(f"The returns were not saved to {path}: {error.strerror}.")


def evaluate(
    run: Path, shifts: Sequence[Shift], settings: dict[str, object], allow_imports: bool, video: Path | None = None
) -> Iterator[tuple[Shift, list[float]]]:
    """`settings` may change the evaluation's own: episodes and backgrounds. The video is of the first shift."""
    if video and video.suffix.lower() not in CODECS:
        raise InputError(f"--video must end in {' or '.join(CODECS)}.")
    use_threads(1)
    stored, policy = open_policy(run, allow_imports, "task")
    config = stored.config.model_copy(update=settings)
    trained_on = RunFolder(run).meta().get("renderer") if run.is_dir() else None
    for shift in shifts:
        with closing(make_env(config, "evaluation", shift)) as env:
            if (renderer := env.simulator.renderer()) != (trained_on or renderer):
                note(f"This run was trained on {trained_on}, and is evaluated on {renderer}. Pixels may differ.")
                trained_on = None
            returns = episode_returns(policy, env, config.eval_episodes)
        if run.is_dir():
            remember(RunFolder(run), stored.frames, shift, returns)
        yield shift, returns
    if video:
        write_video(video, video_frames(policy, config, shifts[0]))


def video_frames(policy: nn.Module, config: Config, shift: Shift) -> Iterator[Array]:
    """A twin environment takes the same actions, and is rendered large beside what the agent saw."""
    large = config.model_copy(update={"obs": "pixels", "image_size": VIDEO_SIDE, "render": "stock"})
    with closing(make_env(config, "evaluation", shift)) as env, closing(make_env(large, "evaluation", shift)) as twin:
        for _ in play(policy, env, 0):
            if env.actions:
                twin.step(env.actions[-1])
            else:
                twin.reset(env.episode)
            seen = [enlarge(env.obs[-1], VIDEO_SIDE)] if config.obs == "pixels" else []
            yield np.hstack([twin.obs[-1], *seen])


def write_video(path: Path, frames: Iterator[Array]) -> None:
    first = next(frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*CODECS[path.suffix.lower()]), VIDEO_FPS, first.shape[1::-1]
    )
    if not writer.isOpened():
        raise InputError(f"Cannot write {path}. Choose another --video.")
    try:
        frame: Array | None = first
        while frame is not None:
            writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
            frame = next(frames, None)
    finally:
        writer.release()
