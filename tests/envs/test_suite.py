"""The real Control Suite."""

import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import PIXELRL

from pixelrl.envs.make import make_env
from pixelrl.envs.render.gl import candidates
from pixelrl.settings.resolve import resolve
from pixelrl.settings.scenes import SCENES
from pixelrl.settings.tasks import SUITE_TASKS
from pixelrl.settings.visual_shifts import parse_shift

CHANGE_THEIR_MODEL = "reacher-easy finger-turn_hard fish-swim swimmer-swimmer6 manipulator-insert_ball stacker-stack_2 point_mass-hard quadruped-escape"  # noqa: E501


def open_env(task, shift="none", intensity=0.5, **settings):
    return closing(
        make_env(
            resolve({"task": task} | settings).environment,
            "training",
            parse_shift(shift if "_" in shift else f"{shift}:{intensity}"),
        )
    )


def play(env, steps, seed=0):
    rng = np.random.default_rng(seed)
    return [env.step(env.spec.random_action(rng)) for _ in range(steps)]


def test_the_list_of_tasks_is_dm_controls():
    from dm_control import suite

    assert sorted(SUITE_TASKS) == sorted("-".join(task) for task in suite.ALL_TASKS)
    assert len(SUITE_TASKS) == 51


@pytest.mark.parametrize("task", SUITE_TASKS)
def test_every_task_is_as_declared_steps_as_dm_control_does_and_renders_both_ways(task):
    from dm_control import suite

    from pixelrl.envs.gym.control import declared_by
    from pixelrl.support.streams import derive_seed

    plain = suite.load(*task.split("-"), task_kwargs={"random": 1})
    plain.task.random.seed(derive_seed(1, "training"))
    plain.reset()
    with open_env(task, preset="standard", action_repeat=2) as env:
        (step,) = play(env, 1)
        command = env.spec.to_env_units(env.actions[0])
        assert step.reward == pytest.approx(sum(plain.step(command).reward for _ in range(2)), rel=0, abs=1e-12)
        assert np.array_equal(step.frame, plain.physics.render(84, 84, env.simulator.camera.index))
        declared = declared_by(plain, env.simulator.camera.index)
        assert declared == SCENES[task]._replace(episode_frames=0 if task.startswith("lqr") else 1000)
    plain.physics.free()
    with open_env(task) as env:
        assert play(env, 1)[0].frame.std() > 3
        assert env.obs.shape == (3, 32, 32, 3) and env.obs.dtype == np.uint8


@pytest.mark.parametrize(("task", "repeat"), [("cartpole-swingup", 7), ("cartpole-swingup", 8), ("lqr-lqr_2_1", 300)])
def test_an_episode_is_1000_real_frames_and_ends_without_terminating(task, repeat):
    with open_env(task, action_repeat=repeat, obs="state", episode_starts=1) as env:
        steps = play(env, -(-1000 // repeat))
        simulator = env.simulator
        assert simulator.physics.time() == pytest.approx(1000 * simulator.env.control_timestep())
    assert sum(step.frames for step in steps) == 1000
    assert [step.last for step in steps[-2:]] == [False, True] and not steps[-1].terminated


@pytest.mark.parametrize("task", ["lqr-lqr_2_1", "lqr-lqr_6_2"])
def test_lqrs_optimal_controller_fits_in_the_actions_and_a_stored_run_keeps_its_own(task):
    from dm_control.suite import lqr_solver

    with open_env(task, obs="state", action_repeat=1, episode_starts=1) as env:
        gain, needed = lqr_solver.solve(env.simulator.env)[1], []
        for episode in range(10):
            env.reset(episode)
            for _ in range(100):
                needed.append(gain @ env.simulator.state())
                env.step(env.spec.to_agent_units(needed[-1]))
                assert env.simulator.physics.data.ctrl == pytest.approx(needed[-1], abs=1e-5)
    assert np.abs(needed).max() > 2
    earlier = replace(env.spec, low=(-1.0,) * len(gain), high=(1.0,) * len(gain))
    with closing(make_env(env.setup.changed(trained=earlier), "training")) as env:
        assert env.spec == earlier


def test_evaluation_does_not_start_where_training_does():
    config = resolve({"task": "reacher-easy"})
    with (
        closing(make_env(config.environment, "training")) as training,
        closing(make_env(config.environment, "evaluation")) as evaluation,
    ):
        assert not np.array_equal(training.obs, evaluation.obs)


def test_lopsided_and_unbounded_actions():
    with open_env("quadruped-walk") as env:
        assert env.spec.to_env_units(np.full(12, 5.0))[:3].tolist() == pytest.approx([1, 1.1, 0.8])
    with open_env("lqr-lqr_2_1") as env:
        assert (env.spec.low, env.spec.high) == ((-8,), (8,))


def test_the_discrete_wrapper_offers_three_levels():
    with open_env("reacher-easy", agent="qr-dqn") as env:
        assert env.spec.choices.tolist() == [[a, b] for a in (-1, 0, 1) for b in (-1, 0, 1)]


def test_a_team_splits_the_actuators():
    with open_env("cheetah-run", agent="maddpg", members=4) as env:
        assert env.spec.member_sizes == (2, 2, 1, 1)


@pytest.mark.parametrize("task", CHANGE_THEIR_MODEL.split())
def test_an_episode_is_restored_although_the_model_changes_at_reset(task):
    with open_env(task) as env, open_env(task) as twin:
        for episode in (1, 2):
            env.reset(episode)
            play(env, 5)
        assert twin.restore(env.position())
        assert np.array_equal(env.obs, twin.obs)
        for ours, theirs in zip(play(env, 3), play(twin, 3), strict=True):
            assert ours.reward == theirs.reward and np.array_equal(ours.frame, theirs.frame)


@pytest.mark.parametrize("render", ["lean", "stock"])
@pytest.mark.parametrize("shift", ["colour", "background", "camera", "light"])
def test_a_shift_changes_the_pixels_by_its_intensity_and_never_the_physics(shift, render):
    outcomes, frames = [], []
    for intensity in (0, 0.3, 1):
        with open_env("walker-walk", shift, intensity, render=render) as env:
            steps = play(env, 2)
            outcomes.append(([step.reward for step in steps], env.simulator.state().tolist()))
            frames.append(steps[-1].frame.astype(float))
    with open_env("walker-walk", render=render) as env:
        assert np.array_equal(frames[0], play(env, 2)[-1].frame)
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert 0.1 < np.abs(frames[1] - frames[0]).mean() < np.abs(frames[2] - frames[0]).mean()


@pytest.mark.parametrize("suffix", ["png", "avi"])
def test_a_background_replaces_sky_and_floor_and_leaves_the_tasks_geoms(tmp_path, suffix):
    path, green = str(tmp_path / f"green.{suffix}"), np.full((64, 64, 3), (0, 255, 0), np.uint8)
    if suffix == "png":
        cv2.imwrite(path, green)
    else:
        video = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 64))
        video.write(green)
        video.release()
    with open_env("reacher-easy", image_size=84) as env:
        plain = env.obs[-1].astype(int)
    with open_env("reacher-easy", "background", 1, image_size=84, backgrounds=tmp_path) as env:
        shifted = env.obs[-1].astype(int)
    reddish = (plain[..., 0] > plain[..., 2] + 30).astype(np.uint8)
    body = cv2.erode(reddish, np.ones((3, 3))).astype(bool)
    assert body.sum() > 20 and np.array_equal(shifted[body], plain[body])
    assert (np.abs(shifted - [0, 255, 0]).max(-1) < 5).mean() > 0.9


def test_colours_keep_a_hidden_target_hidden():
    with open_env("finger-spin") as plain, open_env("finger-spin", "colour", 1) as shifted:
        alphas = [[geom.rgba[3] for geom in env.simulator.camera.scene.geoms] for env in (plain, shifted)]
    assert alphas[0] == alphas[1]


def test_each_platform_gets_a_backend_that_it_has():
    assert candidates("linux")[:2] == ("egl", "osmesa")
    assert candidates("darwin") == candidates("win32") == ("glfw",)


def without_backend(**more):
    return {k: v for k, v in os.environ.items() if k not in ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY")} | more


@pytest.mark.skipif(sys.platform != "linux", reason="EGL and OSMesa are Linux's")
@pytest.mark.parametrize(("backend", "first"), [("", "torch"), ("osmesa", "torch"), ("osmesa", "dm_control.suite")])
def test_the_process_exits_without_noise_in_either_order_of_imports(backend, first):
    script = f"import {first}, pixelrl.__main__"
    done = subprocess.run(
        [sys.executable, "-c", script, "doctor", "--task", "cheetah-run"],
        env=without_backend(MUJOCO_GL=backend),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert f"renderer    {backend or 'egl'}: " in done.stdout
    assert cv2.imread("doctor.png").std() > 3


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere GLFW always has a display")
def test_a_script_without_a_display_may_import_dm_control_first():
    script = """
import dm_control.suite
from pixelrl.envs.make import make_env
from pixelrl.settings.resolve import resolve
env = make_env(resolve({}).environment, "training")
assert env.renderer.startswith("egl: ") and env.reset(1).frame.std() > 3
"""
    done = subprocess.run([sys.executable, "-c", script], env=without_backend(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_suite_task_and_a_gymnasium_task_each_keep_to_their_own_context():
    with open_env("quadruped-escape") as escape:
        expected = escape.reset(1).frame
        escape.reset(2)
        with open_env("gym:InvertedPendulum-v5") as pendulum:
            own = pendulum.reset(1).frame
            assert np.array_equal(escape.reset(1).frame, expected)
            pendulum.reset(1)
            assert np.array_equal(*escape.simulator.observe().values(), expected)
            pendulum.reset(1)
            escape.close()
            assert np.array_equal(pendulum.reset(1).frame, own)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere GLFW always has a display")
def test_a_backend_that_cannot_render_gives_the_line_that_installs_one():
    done = subprocess.run([*PIXELRL, "doctor"], env=without_backend(MUJOCO_GL="glfw"), capture_output=True, text=True)
    assert done.returncode == 1
    assert "apt-get install" in done.stderr and "Traceback" not in done.stderr


def test_shifts_combine_in_any_order_and_a_background_follows_the_camera(tmp_path):
    assert str(parse_shift("Camera:0.2 + color + none")) == "colour+camera:0.2"
    cv2.imwrite(path := str(tmp_path / "green.png"), np.full((8, 8, 3), (0, 255, 0), np.uint8))
    with open_env("reacher-easy", "camera", 1, image_size=84) as env:
        plain = env.obs[-1].astype(int)
    with open_env("reacher-easy", "background:1+camera", 1, image_size=84, backgrounds=path) as env:
        shifted = env.obs[-1]
    body = cv2.erode((plain[..., 0] > plain[..., 2] + 30).astype(np.uint8), np.ones((3, 3))).astype(bool)
    assert (
        body.sum() > 10 and np.array_equal(shifted[body], plain[body]) and (shifted == [0, 255, 0]).all(-1).mean() > 0.9
    )


@pytest.mark.parametrize(("easy", "hard"), [("video_easy", "video_hard"), ("clips_easy", "clips_hard")])
def test_an_easy_video_keeps_the_floor_and_a_hard_one_does_not_and_both_move_with_each_action(tmp_path, easy, hard):
    video = cv2.VideoWriter(path := str(tmp_path / "video0.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 64))
    for level in (50, 150, 250):
        video.write(np.full((64, 64, 3), level, np.uint8))
    video.release()
    frames = {}
    for shift in ("none", easy, hard):
        with open_env("cartpole-swingup", shift, render="stock", backgrounds=path) as env:
            frames[shift] = np.array([step.frame for step in play(env, 3)], int)
    sky, floor = np.s_[:, 0, 0], np.s_[:, -1, 0]
    played = pytest.approx(np.repeat([[150], [250], [50]], 3, axis=1), abs=3)
    assert frames[easy][sky] == played and frames[hard][sky] == played
    assert frames[hard][floor] == played and np.array_equal(frames[easy][floor], frames["none"][floor])


def test_color_hard_changes_sky_floor_and_body_by_more_than_color_easy_and_anew_each_episode():
    frames = {}
    for shift in ("none", "color_easy", "color_hard"):
        with open_env("walker-walk", shift, render="stock", image_size=48) as env:
            frames[shift] = np.array([env.reset(episode).frame for episode in (0, 1, 2, 0)], int)
    assert np.array_equal(frames["color_hard"][0], frames["color_hard"][3])
    body = frames["none"][..., 0] > frames["none"][..., 2] + 30
    for part in (np.s_[:, 0], np.s_[:, -1], body):
        easy, hard = (np.abs(frames[shift] - frames["none"])[part].mean() for shift in ("color_easy", "color_hard"))
        assert 1 < easy < hard


def test_a_training_shift_is_for_training_alone_and_is_restored():
    shifted, plain = (resolve({"task": "reacher-easy", "train_shift": each}) for each in ("colour+background", "none"))
    for stream, same in (("training", False), ("evaluation", True)):
        with (
            closing(make_env(shifted.environment, stream)) as ours,
            closing(make_env(plain.environment, stream)) as usual,
        ):
            assert np.array_equal(ours.obs, usual.obs) == same
    with (
        closing(make_env(shifted.environment, "training")) as env,
        closing(make_env(shifted.environment, "training")) as twin,
    ):
        env.reset(3)
        play(env, 5)
        assert twin.restore(env.position()) and np.array_equal(env.obs, twin.obs)
