"""What each task of the Control Suite declares, and the values of our recipe that follow from it.

The declarations are copied here so that settings are resolved without loading MuJoCo. A test holds them to the models.
"""

import math
from typing import NamedTuple

from pixelrl.settings.tasks import EPISODE_FRAMES, SUITE_TASKS

BALANCING_STEP_MS = 40
USUAL_STEP_MS = 80
START_EVERY_MS = 5000
MOST_STARTS = 4


class Scene(NamedTuple):
    frame_ms: int
    follows_body: bool = False
    """Whether the camera keeps a free body in its centre."""
    has_target: bool = False

    @property
    def pace(self) -> dict[str, float]:
        """A free body must keep its balance, so it decides twice as often, and looks more steps ahead."""
        step_ms = BALANCING_STEP_MS if self.follows_body else USUAL_STEP_MS
        return {
            "action_repeat": math.ceil(step_ms / self.frame_ms),
            "discount": 0.98 if self.follows_body else 0.975,
            "episode_starts": min(EPISODE_FRAMES * self.frame_ms // START_EVERY_MS, MOST_STARTS),
        }

    @property
    def inputs(self) -> dict[str, float]:
        """Small frames show little of what a limb is doing. A fovea shows more, unless a target may be at the rim,
        and the last actions tell the rest."""
        return {"last_actions": 3, "fovea": 1.0 if self.has_target else 2.0} if self.follows_body else {}


_BY_DOMAIN_OR_TASK = {
    "acrobot": Scene(10, has_target=True),
    "ball_in_cup": Scene(20, has_target=True),
    "cartpole": Scene(10),
    "cheetah": Scene(10, follows_body=True),
    "dog": Scene(15, follows_body=True),
    "dog-fetch": Scene(15, follows_body=True, has_target=True),
    "finger": Scene(20, has_target=True),
    "fish": Scene(40, follows_body=True, has_target=True),
    "hopper": Scene(20, follows_body=True),
    "humanoid": Scene(25, follows_body=True),
    "humanoid_CMU": Scene(20, follows_body=True),
    "lqr": Scene(30),
    "manipulator": Scene(10, has_target=True),
    "pendulum": Scene(20),
    "point_mass": Scene(20, has_target=True),
    "quadruped": Scene(20, follows_body=True),
    "quadruped-fetch": Scene(20, follows_body=True, has_target=True),
    "reacher": Scene(20, has_target=True),
    "stacker": Scene(10, has_target=True),
    "swimmer": Scene(30, follows_body=True, has_target=True),
    "walker": Scene(25, follows_body=True),
}
SCENES = {task: _BY_DOMAIN_OR_TASK.get(task) or _BY_DOMAIN_OR_TASK[task.split("-")[0]] for task in SUITE_TASKS}
