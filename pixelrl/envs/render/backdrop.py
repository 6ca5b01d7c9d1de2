"""A moving picture behind the scene, in place of the sky, or of the sky and the floor."""

from pathlib import Path
from typing import Any

import cv2
import mujoco
import numpy as np

from pixelrl.core import Array
from pixelrl.envs.render.looks import switch_off
from pixelrl.errors import InputError
from pixelrl.imaging.clips import procedural_clip, read_clip, read_clips
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.tasks import EPISODE_FRAMES
from pixelrl.settings.visual_shifts import GB_VIDEOS, Change
from pixelrl.storage import scores
from pixelrl.support.clip_files import clip_files

GROUND = (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD)
FRAMES_PER_PICTURE = 4
PROCEDURAL_LENGTH = 50


class Backdrop:
    """`background` plays forwards and then backwards. The others advance with each action, and loop."""

    def __init__(self, change: Change, setup: EnvSetup) -> None:
        self.kind, self.size, self.action_repeat = change.kind, setup.drawn_size, setup.action_repeat
        self.share = change.intensity if self.kind == "background" else 1.0
        self.clips: list[Array] = []
        self.videos: list[Path] = []
        source = scores.scene(self.kind, setup.backgrounds, setup.gb_data).pictures
        if not source and self.kind != "background":
            theirs = ", or DMControl-GB's src/env/data as --gb-data" * (self.kind in GB_VIDEOS)
            raise InputError(
                f"{self.kind} shows videos. Give a folder of them as --backgrounds (--train-backgrounds in training)"
                f"{theirs}."
            )
        if self.kind in GB_VIDEOS:
            self.videos = sorted(clip_files(source), key=lambda path: (len(str(path)), path))  # video9, then video10
            for path in self.videos:  # each is read when its turn comes, which may be hours from now
                read_clip(path, self.size, most=1)
        elif source:
            self.clips = read_clips(source, self.size)

    def begin(self, rng: np.random.Generator, turn: int) -> None:
        if self.videos:  # as in DMControl-GB: it begins with the second, and shrinks without averaging
            path = self.videos[(turn + 1) % len(self.videos)]
            self.clip = read_clip(path, self.size, EPISODE_FRAMES // self.action_repeat + 1, cv2.INTER_LINEAR)
        elif self.clips:
            self.clip = self.clips[rng.integers(len(self.clips))]
        else:
            self.clip = procedural_clip(rng, self.size, PROCEDURAL_LENGTH)

    def whiten(self, scene: Any) -> None:
        """Make the foreground white and all else black. A pixel's level then says how much of it is covered."""
        switch_off(scene, ("SKYBOX", "HAZE", "FOG", "SHADOW", "REFLECTION"))
        for geom in scene.geoms[: scene.ngeom]:
            geom.matid = geom.texid = -1
            geom.emission = 1
            geom.rgba[:3] = 1
            if geom.type in GROUND and not self.kind.endswith("easy"):
                geom.type = mujoco.mjtGeom.mjGEOM_NONE

    def picture(self, frames: int) -> Array:
        length = len(self.clip)
        if self.kind != "background":
            return np.asarray(self.clip[frames // self.action_repeat % length])
        position = frames // FRAMES_PER_PICTURE % (2 * length)
        return np.asarray(self.clip[min(position, 2 * length - 1 - position)])  # forwards, then backwards
