"""What a task declares, and the values of our recipe that follow from it.

Anyone else's task is opened to find out. The Control Suite's declarations are copied here, so that its settings are
resolved without loading MuJoCo, and a test holds them to the models.
"""

import math
from typing import NamedTuple

from pixelrl.settings.tasks import EPISODE_FRAMES, SUITE_TASKS

BALANCING_STEP_MS = 40
USUAL_STEP_MS = 80
START_EVERY_MS = 5000
MOST_STARTS = 4
BALANCING_HORIZON, USUAL_HORIZON, GYMNASIUM_HORIZON, SHORTEST_HORIZON = 50, 40, 20, 10
"""In steps: 1 / (1 - discount)."""
HORIZONS_IN_AN_EPISODE = 3


class Scene(NamedTuple):
    frame_ms: float
    """0 for a task of Gymnasium's. Its author has chosen how long a step is, and a wrapper may have changed that."""
    follows_body: bool = False
    """Whether the camera keeps a free body in its centre."""
    has_target: bool = False
    in_fluid: bool = False
    alike_when_turned: bool = False
    """Whether a turned picture is another state of the task, in which the same actions are right."""
    episode_frames: int = EPISODE_FRAMES
    """0 if it declares no limit."""

    @property
    def pace(self) -> dict[str, float]:
        """A free body on land must keep its balance, so it decides twice as often, and looks more steps ahead."""
        balances = self.follows_body and not self.in_fluid
        step_ms = BALANCING_STEP_MS if balances else USUAL_STEP_MS
        repeat = math.ceil(step_ms / self.frame_ms) if self.frame_ms else 1
        horizon: float = BALANCING_HORIZON if balances else USUAL_HORIZON if self.frame_ms else GYMNASIUM_HORIZON
        if self.episode_frames:
            horizon = min(horizon, max(self.episode_frames / repeat / HORIZONS_IN_AN_EPISODE, SHORTEST_HORIZON))
        starts = int(self.episode_frames * self.frame_ms / START_EVERY_MS)
        return {
            "action_repeat": repeat,
            "discount": round(1 - 1 / horizon, 3),
            "episode_starts": min(max(starts, 1), MOST_STARTS),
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
    "fish": Scene(40, follows_body=True, has_target=True, in_fluid=True),
    "hopper": Scene(20, follows_body=True),
    "humanoid": Scene(25, follows_body=True),
    "humanoid_CMU": Scene(20, follows_body=True),
    "lqr": Scene(30),
    "manipulator": Scene(10, has_target=True),
    "pendulum": Scene(20),
    "point_mass": Scene(20, has_target=True),
    "quadruped": Scene(20, follows_body=True),
    "quadruped-fetch": Scene(20, follows_body=True, has_target=True),
    "reacher": Scene(20, has_target=True, alike_when_turned=True),
    "stacker": Scene(10, has_target=True),
    "swimmer": Scene(30, follows_body=True, has_target=True, in_fluid=True),
    "walker": Scene(25, follows_body=True),
}
SCENES = {task: _BY_DOMAIN_OR_TASK.get(task) or _BY_DOMAIN_OR_TASK[task.split("-")[0]] for task in SUITE_TASKS}
