"""Filming a trained policy."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from pixelrl.core import Array
from pixelrl.envs.episodes import play
from pixelrl.envs.gym.simulator import GymSimulator
from pixelrl.envs.make import EnvSource, make_env
from pixelrl.errors import InputError
from pixelrl.imaging.sheets import enlarge
from pixelrl.networks.policy import Actor
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.visual_shifts import VisualShift

VIDEO_SIDE = 480
VIDEO_FPS = 25
# Browsers play VP9, which is the one such codec that OpenCV's wheel can write. They play no AVI.
CODECS = {".mp4": "vp09", ".avi": "MJPG"}


def video_frames(policy: Actor, setup: EnvSetup, shift: VisualShift, source: EnvSource) -> Iterator[Array]:
    """An episode, large, beside what the agent saw."""
    with (
        closing(make_env(setup, "evaluation", shift, source, for_filming=True)) as env,
        ExitStack() as cleanup,
    ):
        if isinstance(env.simulator, GymSimulator):
            env.simulator.observer.begin_filming(VIDEO_SIDE)
        else:  # a task of dm_control's repeats itself, so a second one can follow it and be drawn large
            large = setup.changed(
                obs="pixels",
                image_size=VIDEO_SIDE,
                render_size=0,
                fovea=1.0,
                render="stock",
                camera=setup.cameras[0],
                trained=None,
            )
            twin = cleanup.enter_context(closing(make_env(large, "evaluation", shift)))
        for _ in play(policy, [env], 1):
            if isinstance(env.simulator, GymSimulator):
                picture = env.simulator.large_picture(VIDEO_SIDE)
            else:
                twin.step(env.actions[-1]) if env.actions else twin.reset(env.episode)
                picture = twin.picture
            seen = [enlarge(env.picture, VIDEO_SIDE)] if setup.obs == "pixels" else []
            yield np.hstack([picture, *seen])


def write_video(path: Path, frames: Iterator[Array]) -> None:
    first = next(frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*CODECS[path.suffix.lower()]), VIDEO_FPS, first.shape[1::-1]
    )
    if not writer.isOpened():
        raise InputError(f"Cannot write {path}. Choose another --video.")
    try:
        for frame in chain([first], frames):
            writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    finally:
        writer.release()
