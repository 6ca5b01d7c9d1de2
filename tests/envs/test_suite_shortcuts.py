"""Stepping MuJoCo directly, keeping the scenery and cutting a wide floor must change no number and no pixel."""

from contextlib import closing

import numpy as np
import pytest
from dm_control import suite
from dm_control.mujoco import Camera

from pixelrl.envs.make import make_env
from pixelrl.envs.render.looks import LOOKS, switch_off
from pixelrl.envs.suite.rewards import REWARDS
from pixelrl.settings.resolve import resolve
from pixelrl.settings.visual_shifts import parse_shift


def open_env(task, shift="none", **settings):
    lean = {"task": task, "render": "lean", "render_size": 0}
    return closing(make_env(resolve(lean | settings).environment, "training", parse_shift(shift)))


def everything(physics):
    """The state, the solver's warm start, and what is drawn and observed."""
    fields = ("qpos", "qvel", "act", "qacc_warmstart", "geom_xpos", "geom_xmat", "cam_xpos", "sensordata")
    return [physics.time(), *(getattr(physics.data, name).tolist() for name in fields)]


def near_the_goal(task, physics, rng):
    """Positions and velocities around those that earn the full reward, which random actions seldom reach."""
    model, spread = physics.model, rng.choice([0.02, 0.1, 0.5])
    positions = model.qpos0 + spread * rng.normal(size=model.nq)
    velocities = spread * rng.normal(size=model.nv)
    domain = task.split("-")[0]
    if domain in ("cheetah", "hopper", "walker", "quadruped"):
        forwards = 1 if domain == "walker" else 0
        velocities[forwards] = rng.choice([1, 15]) * rng.uniform(-1, 1.5)
    elif domain == "ball_in_cup":
        positions[3] += 0.35
    elif domain == "finger":
        positions[2], velocities[2] = rng.uniform(-np.pi, np.pi), rng.uniform(-30, 10)
    elif domain == "reacher":
        x, y, _ = physics.named.model.geom_pos["target"]
        elbow = 2 * np.arccos(np.hypot(x, y) / 0.24)
        positions += [np.arctan2(y, x) - elbow / 2, elbow]
    return positions, velocities


@pytest.mark.parametrize("task", REWARDS)
def test_direct_stepping_gives_dm_controls_states_and_rewards(task):
    plain, rng, rewards = suite.load(*task.split("-")), np.random.default_rng(0), []
    with open_env(task, obs="state") as env:
        ours = env.simulator
        for seed in range(25):
            if seed < 3:
                ours.reset(seed, turn=0, scored=False)
                plain.task.random.seed(seed)
                plain.reset()
            else:
                positions, velocities = near_the_goal(task, plain.physics, rng)
                for physics in (ours.physics, plain.physics):
                    physics.data.qpos[:], physics.data.qvel[:] = positions, velocities
                    physics.forward()
            assert everything(ours.physics) == everything(plain.physics)
            for frames in (1, 2, 5):
                action = rng.uniform(1.2 * ours.low, 1.2 * ours.high).astype(np.float32)
                theirs = [plain.step(action).reward for _ in range(frames)]
                held = ours.hold(action, frames)
                assert held.reward == pytest.approx(sum(theirs), rel=0, abs=1e-12)
                assert held.frames == frames and not held.terminated and not held.truncated
                assert everything(ours.physics) == everything(plain.physics)
                rewards += theirs
    assert min(rewards) < 0.7 and max(rewards) > 0.9


@pytest.mark.parametrize("task", ["cartpole-swingup", "walker-walk", "fish-swim"])
@pytest.mark.parametrize("velocity", [1e9, 1e30, np.nan])
def test_diverged_physics_ends_the_episode_and_the_next_is_sound(task, velocity):
    with open_env(task, obs="state") as env:
        action = np.zeros(len(env.spec.low), np.float32)
        env.simulator.physics.data.qvel[:] = velocity
        assert env.step(action).diverged
        env.reset(1)
        assert not env.step(action).diverged


def drawn_by_dm_control(simulator, index):
    camera = Camera(simulator.physics, 32, 32, index)
    switch_off(camera.scene, LOOKS["lean"].without)
    return camera.render()


def test_kept_scenery_changes_no_pixel_while_environments_and_cameras_take_turns():
    rng = np.random.default_rng(0)
    with (
        open_env("cartpole-swingup", camera="0,1") as cartpole,
        open_env("reacher-easy") as reacher,  # its target is scenery, and moves at each reset
        open_env("finger-turn_hard", camera="0,1") as finger,
    ):
        for step in range(24):
            for env in (cartpole, reacher, finger):
                if step % 8 == 0:
                    env.reset(step)
                env.step(env.spec.random_action(rng))
                for name, image in env.simulator.observe().items():
                    assert np.array_equal(image, drawn_by_dm_control(env.simulator, env.simulator.indices[name]))
        if cartpole.simulator.camera.in_software:
            cameras = [camera for env in (cartpole, reacher, finger) for camera in env.simulator.cameras.values()]
            assert [camera.scenery and len(camera.scenery.geoms) for camera in cameras] == [3, None, 7, 1, 1]


def test_scenery_is_drawn_afresh_if_the_kept_picture_would_differ(monkeypatch):
    monkeypatch.setattr("OpenGL.GL.glBlitFramebuffer", lambda *_: None)
    with open_env("cartpole-swingup") as env:
        for _ in range(2):
            assert np.array_equal(env.step(np.ones(1)).frame, drawn_by_dm_control(env.simulator, 0))


@pytest.mark.parametrize(
    ("task", "cameras", "shift"),
    [
        ("quadruped-run", "0,1,2,3", "none"),
        ("humanoid-run", "0,1,2", "none"),
        ("quadruped-run", "2", "camera:1+background:1"),
    ],
)
def test_a_wide_floor_has_the_same_pixels_from_anywhere_on_it_or_beyond_it(task, cameras, shift):
    rng = np.random.default_rng(0)
    with open_env(task, shift, camera=cameras) as env, open_env(task, shift, camera=cameras) as whole:
        for camera in whole.simulator.cameras.values():
            camera.floor = None
        for episode in range(12):
            pose = [*rng.uniform(-110, 110, 2), rng.uniform(0, 3), *rng.normal(size=4)]
            for each in (env, whole):
                each.reset(episode)
                each.simulator.physics.data.qpos[:7] = pose
                each.simulator.physics.forward()
            np.testing.assert_equal(env.simulator.observe(), whole.simulator.observe())
        assert all(camera.floor.matches for camera in env.simulator.cameras.values() if camera.in_software)


def test_the_whole_floor_is_drawn_if_a_part_of_it_would_differ(monkeypatch):
    monkeypatch.setattr("OpenGL.GL.glDrawArrays", lambda *_: None)
    with open_env("quadruped-run") as env:
        for _ in range(2):
            assert np.array_equal(env.step(np.ones(12)).frame, drawn_by_dm_control(env.simulator, 2))
