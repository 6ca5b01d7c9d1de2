"""Noticing data that is in other units than the environment's, by the bounds that the environment declares."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from pixelrl.core import Array
from pixelrl.envs.gym.spaces import Space
from pixelrl.errors import InputError
from pixelrl.spec import UNBOUNDED

OVERSHOOT = 0.5
"""The share of a range by which a reading may lie outside it. Real sensors do stray a little past their limits."""
NARROWEST_RANGE = 0.1
"""Data that declares a smaller share of the environment's range is in larger units, as radians are to degrees."""
PIXELS_APART = 101
FIX = "It seems to be in other units. Wrap the environment to observe the data's, or correct its bounds."


def bounds_of_vector(parts: Iterable[Space]) -> Array:
    """`[2, size]`: the lows and the highs of these spaces, end to end."""
    flat: list[Any] = [spaces.flatten_space(part) for part in parts]
    return np.hstack([np.zeros((2, 0)), *([box.low, box.high] for box in flat)])


def bounds_of_image(space: Any) -> Array:
    return np.array([[space.low.min()], [space.high.max()]], float)


def typical_level(image: Any) -> Array:
    """The median of some pixels. Single ones say little: a depth camera's background may be far out of its range."""
    levels = np.ravel(image)[::PIXELS_APART].astype(float)
    measured = levels[np.isfinite(levels)]
    return np.array([np.median(measured) if len(measured) else np.nan])


def _widths(bounds: Array) -> Array:
    """NaN where the bounds say nothing, so that any comparison is false there."""
    low, high = np.where(np.abs(bounds) < UNBOUNDED, bounds, np.nan)
    return np.where(high > low, high - low, np.nan)


class Limits:
    """What the environment can observe in one vector or image, given its own bounds and those the data declares."""

    def __init__(self, name: str, own: Array, stored: Array) -> None:
        self.name, self.own = name, own
        # Equal bounds mean equal units, also for an environment that does not keep to them.
        self.margin = np.where(np.isclose(own, stored).all(0), np.nan, OVERSHOOT * _widths(own))
        for index in np.flatnonzero(_widths(stored) < NARROWEST_RANGE * _widths(own))[:1]:
            raise self._refusal(f"is declared from {stored[0, index]:g} to {stored[1, index]:g}", index)

    def _refusal(self, finding: str, index: int) -> InputError:
        low, high = self.own[:, index]
        return InputError(f"Its {self.name} {finding}, where the environment's is from {low:g} to {high:g}. {FIX}")

    def check(self, values: Array) -> None:
        low, high = self.own
        for index in np.flatnonzero((values < low - self.margin) | (values > high + self.margin))[:1]:
            raise self._refusal(f"holds {values[index]:g}", index)
