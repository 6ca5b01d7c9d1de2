"""The rewards of the commonest Control Suite tasks, in plain floats.

dm_control looks up each number by name and wraps it in arrays, which costs more than the physics of a small task.
Each function here looks up its numbers once, as views of MuJoCo's memory, and returns a function that reads them.
The tests hold each one to dm_control's.

`DirectStepper` decides what may be read: `qpos` and `qvel` if the model is integrated by Runge-Kutta (cartpole and
acrobot), and otherwise only the positions and sensors that MuJoCo derives from them.
"""

from collections.abc import Callable
from functools import partial
from math import cos, dist, hypot, radians, sin
from typing import Any

Reward = Callable[[], float]

X, Z = 0, 2
UPRIGHT = 8
"""Where a body's flattened rotation matrix has the cosine of its tilt."""


def bell(distance: float) -> float:
    """A Gaussian that is 1 at a distance of 0, and 0.1 at a distance of 1."""
    return 0.1 ** (distance * distance)


def clipped(value: float) -> float:
    return min(max(value, 0.0), 1.0)


def thrift(controls: list[float]) -> float:
    """From 1 with no effort down to 0.8 with full effort."""
    return 1 - sum(clipped(control * control) for control in controls) / len(controls) / 5


def acrobot(model: Any, data: Any) -> Reward:
    angles, radius = data.qpos, model.site("target").size.item(0)

    def reward() -> float:
        # Both arms are 1 long, and the target is 2 above the shoulder.
        shoulder, elbow = angles.tolist()
        distance = hypot(sin(shoulder) + sin(shoulder + elbow), cos(shoulder) + cos(shoulder + elbow) - 2)
        return bell(max(distance - radius, 0.0))

    return reward


def ball_in_cup(model: Any, data: Any) -> Reward:
    ball, target = data.body("ball").xpos, data.site("target").xpos
    room = (model.site("target").size - model.geom("ball").size[0]).tolist()
    return lambda: float(all(abs(target.item(axis) - ball.item(axis)) < room[axis] for axis in (X, Z)))


def cartpole(model: Any, data: Any) -> Reward:
    positions, velocities, controls = data.qpos, data.qvel, data.ctrl

    def reward() -> float:
        cart, angle = positions.tolist()
        upright, centred, calm = (1 + cos(angle)) / 2, (1 + bell(cart / 2)) / 2, (1 + bell(velocities.item(1) / 5)) / 2
        return upright * centred * calm * thrift(controls.tolist())

    return reward


def cartpole_sparse(model: Any, data: Any) -> Reward:
    positions = data.qpos
    return lambda: float(abs(positions.item(0)) <= 0.25 and cos(positions.item(1)) >= 0.995)


def cheetah(model: Any, data: Any) -> Reward:
    velocity = data.sensor("torso_subtreelinvel").data
    return lambda: clipped(velocity.item(X) / 10)


def finger_spin(model: Any, data: Any) -> Reward:
    spin = data.sensor("hinge_velocity").data
    return lambda: float(spin.item() <= -15)


def finger_turn(model: Any, data: Any) -> Reward:
    tip, target, radius = data.sensor("tip").data[::2], data.sensor("target").data[::2], model.site("target").size
    return lambda: float(dist(tip.tolist(), target.tolist()) <= radius.item(0))


def hopper(model: Any, data: Any, hops: bool) -> Reward:
    torso, foot, controls = data.body("torso").xipos, data.body("foot").xipos, data.ctrl
    velocity = data.sensor("torso_subtreelinvel").data

    def reward() -> float:
        if not 0.6 <= torso.item(Z) - foot.item(Z) <= 2:
            return 0.0
        return clipped(velocity.item(X) / 2) if hops else thrift(controls.tolist())

    return reward


def pendulum(model: Any, data: Any) -> Reward:
    pole = data.body("pole").xmat
    return lambda: float(cos(radians(8)) <= pole.item(UPRIGHT) <= 1)


def quadruped(model: Any, data: Any, speed: float) -> Reward:
    torso, velocity = data.body("torso").xmat, data.sensor("velocimeter").data
    return lambda: clipped((1 + torso.item(UPRIGHT)) / 2) * clipped((1 + velocity.item(X) / speed) / 2)


def reacher(model: Any, data: Any) -> Reward:
    finger, target = data.geom("finger").xpos[:2], data.geom("target").xpos[:2]
    finger_size, target_size = model.geom("finger").size, model.geom("target").size
    return lambda: float(dist(finger.tolist(), target.tolist()) <= finger_size.item(0) + target_size.item(0))


def walker(model: Any, data: Any, speed: float) -> Reward:
    position, rotation = data.body("torso").xpos, data.body("torso").xmat
    velocity = data.sensor("torso_subtreelinvel").data

    def reward() -> float:
        tall, upright = bell(max(1.2 - position.item(Z), 0.0) / 0.6), (1 + rotation.item(UPRIGHT)) / 2
        moving = clipped(velocity.item(X) / speed) if speed else 1.0
        return (3 * tall + upright) / 4 * (5 * moving + 1) / 6

    return reward


REWARDS: dict[str, Callable[[Any, Any], Reward]] = {
    "acrobot-swingup": acrobot,
    "ball_in_cup-catch": ball_in_cup,
    "cartpole-balance": cartpole,
    "cartpole-balance_sparse": cartpole_sparse,
    "cartpole-swingup": cartpole,
    "cartpole-swingup_sparse": cartpole_sparse,
    "cheetah-run": cheetah,
    "finger-spin": finger_spin,
    "finger-turn_easy": finger_turn,
    "finger-turn_hard": finger_turn,
    "hopper-hop": partial(hopper, hops=True),
    "hopper-stand": partial(hopper, hops=False),
    "pendulum-swingup": pendulum,
    "quadruped-run": partial(quadruped, speed=5),
    "quadruped-walk": partial(quadruped, speed=0.5),
    "reacher-easy": reacher,
    "reacher-hard": reacher,
    "walker-run": partial(walker, speed=8),
    "walker-stand": partial(walker, speed=0),
    "walker-walk": partial(walker, speed=1),
}
