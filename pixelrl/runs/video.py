"""Filming a trained policy."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from torch import nn

from pixelrl.core import Array
from pixelrl.envs.episodes import play
from pixelrl.envs.make import make_env
from pixelrl.errors import InputError
from pixelrl.imaging.sheets import enlarge
from pixelrl.settings.config import Config
from pixelrl.settings.visual_shifts import Shift

VIDEO_SIDE = 480
VIDEO_FPS = 25
CODECS = {".mp4": "mp4v", ".avi": "MJPG"}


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
