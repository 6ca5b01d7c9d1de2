"""Drawing only the part of a wide floor that is in view. Import this only after `gl.choose_backend`.

MuJoCo cuts a floor into up to 200 x 200 squares, and a software renderer lights each one before it finds that few
are in the picture. Without shadows or reflections the others have no effect, so we leave them out. No pixel changes.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any, Self

import mujoco
import numpy as np
from OpenGL import GL

from pixelrl.core import Array

FEWEST_SQUARES = 5000
"""With fewer, finding those in view would save little."""
MARGIN = 2.0
"""The part reaches this many metres beyond the view, so that it seldom has to be made again."""
PAIRS = np.array(list(combinations(range(5), 2))).T
"""Of the camera and the four far corners of its view."""


def cuts(half_side: float, half_square: float) -> Array:
    """Where MuJoCo cuts one side: into an even number of whole squares, with what is left over at both ends."""
    half_square = max(half_square, half_side / (mujoco.mjMAXPLANEGRID - 2))
    whole = int(half_side / half_square) // 2 * 2
    return np.array([-half_side, *(2 * np.arange(whole + 1) - whole) * half_square, half_side])


def seen_of(view: Any, height: float) -> Array:
    """Points `[n, 2]` whose hull is what this square view covers of a level plane."""
    near, bottom, top, axes = view.frustum_near, view.frustum_bottom, view.frustum_top, np.empty((3, 3))
    axes[:2] = view.forward, view.up
    mujoco.mju_cross(axes[2], axes[0], axes[1])
    corners = [(near, up, across) for up in (bottom, top) for across in ((bottom - top) / 2, (top - bottom) / 2)]
    starts, ends = (view.pos + view.frustum_far / near * ([(0, 0, 0), *corners] @ axes))[PAIRS]
    crossing = (starts[:, 2] > height) != (ends[:, 2] > height)
    starts, along = starts[crossing], (ends - starts)[crossing]
    return np.asarray(starts + along * (height - starts[:, 2:]) / along[:, 2:])[:, :2]


class WideFloor:
    """The scene's first geom is the floor. We point it to a display list of our own."""

    def __init__(self, context: Any, centre: Array, both_cuts: list[Array]) -> None:
        self.centre, self.cuts = centre, both_cuts
        self.display_list = GL.glGenLists(1)
        self.dataid = self.display_list - context.basePlane - 1
        self.low, self.high = np.full(2, np.inf), np.full(2, -np.inf)
        """The list holds all squares between these, measured from the centre."""
        self.matches: bool | None = None
        """Whether its first picture was MuJoCo's. Another release may cut a floor elsewhere."""

    @classmethod
    def of(cls, model: Any, context: Any) -> Self | None:
        """None unless the model's first geom is a wide, level floor with edges."""
        floor = model.geom(0)
        level = floor.type[0] == mujoco.mjtGeom.mjGEOM_PLANE.value and not floor.bodyid[0] and floor.quat[0] == 1
        if not level or not floor.size.all():
            return None
        both_cuts = [cuts(half_side, floor.size[2]) for half_side in floor.size[:2]]
        return cls(context, floor.pos, both_cuts) if len(both_cuts[0]) * len(both_cuts[1]) >= FEWEST_SQUARES else None

    def _make_list(self) -> None:
        xs, ys = (
            own[max(own.searchsorted(low) - 1, 0) : own.searchsorted(high) + 1]
            for own, low, high in zip(self.cuts, self.low, self.high, strict=True)
        )
        points = np.stack(np.meshgrid(xs, ys, indexing="ij"), axis=-1)
        corners = np.stack([points[:-1, :-1], points[1:, :-1], points[1:, 1:], points[:-1, 1:]], axis=2).reshape(-1, 2)
        in_texture = 0.5 + corners / (2 * self.cuts[0][-1], -2 * self.cuts[1][-1])
        vertices = np.column_stack([in_texture, corners, np.zeros(len(corners))]).astype(np.float32)
        GL.glPushClientAttrib(GL.GL_CLIENT_VERTEX_ARRAY_BIT)
        GL.glInterleavedArrays(GL.GL_T2F_V3F, 0, vertices)
        GL.glNewList(self.display_list, GL.GL_COMPILE)
        GL.glNormal3f(0, 0, 1)
        GL.glDrawArrays(GL.GL_QUADS, 0, len(vertices))
        GL.glEndList()
        GL.glPopClientAttrib()

    def draw(self, scene: Any, draw_scene: Callable[[], Array]) -> Array:
        if self.matches is None:
            whole = draw_scene()
            self.matches = np.array_equal(self._draw_part(scene, draw_scene), whole)
            return whole
        return self._draw_part(scene, draw_scene) if self.matches else draw_scene()

    def _draw_part(self, scene: Any, draw_scene: Callable[[], Array]) -> Array:
        seen = seen_of(mujoco.mjv_averageCamera(*scene.camera), self.centre[2]) - self.centre[:2]
        # Half of the margin is never given up, so rounding cannot leave a gap.
        if (np.minimum(seen - self.low, self.high - seen) < MARGIN / 2).any():
            self.low, self.high = seen.min(0) - MARGIN, seen.max(0) + MARGIN
            self._make_list()
        scene.geoms[0].dataid = self.dataid
        return draw_scene()
