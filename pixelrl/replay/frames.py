"""The replay on its own, for a user's training loop."""

from collections.abc import Sequence

import numpy as np
import torch

from pixelrl.core import Array, Augment, Batch
from pixelrl.errors import InputError
from pixelrl.replay.draws import Drawer
from pixelrl.replay.ring import Ring
from pixelrl.replay.sampler import Sampler
from pixelrl.replay.views import Viewer


class FrameReplay:
    """Stores each frame once, and builds stacks, returns and views when sampled.

    Call `start` with each episode's first frame, and `add` after each step. Frames are uint8
    `[size, size, 3]`. `discount` may list several discounts, which gives as many reward columns.
    """

    def __init__(
        self,
        frame_shape: Sequence[int],
        action_size: int,
        *,
        capacity: int,
        frame_stack: int = 3,
        n_step: int = 1,
        discount: float | Sequence[float] = 0.99,
        views: int = 2,
        augment: Augment | None = None,
        seed: int = 0,
        device: torch.device | str = "cpu",
    ) -> None:
        if min(capacity - 1, frame_stack, n_step, views) < 1:
            raise InputError("capacity must be at least 2, and frame_stack, n_step and views at least 1.")
        self._ring = Ring(
            frame_shape, action_size, slots=capacity + frame_stack, frame_stack=frame_stack, device=device
        )
        rng, augment_rng = np.random.default_rng(seed).spawn(2)
        viewer = Viewer(views, augment or (lambda stacks, _: stacks), augment_rng, torch.device(device))
        self._drawer, self._sampler = Drawer(self._ring, rng), Sampler(viewer, n_step, np.atleast_1d(discount))

    def start(self, frame: Array) -> None:
        self._ring.write(frame, None, None, 0.0, False)

    def add(self, action: Array, reward: float, next_frame: Array, terminated: bool = False) -> None:
        """`terminated` is a true end. After a time limit leave it false, and `start` again."""
        if not self._ring.written:
            raise InputError("Call start(frame) with the episode's first frame before add.")
        self._ring.write(next_frame, None, action, reward, terminated)

    def sample(self, batch_size: int) -> Batch:
        return next(self._sampler.batches(self._ring, self._drawer.draw(batch_size)[None]))
