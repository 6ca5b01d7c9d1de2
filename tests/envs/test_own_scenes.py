"""A user's own scene of dm_control's, and what any MuJoCo scene gets: cameras, visual shifts and the ray tracer."""

import gc
import runpy
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2
import gymnasium
import numpy as np
import pytest
import torch
from helpers import ROOT, TINY, weights
from toys import Spot

import pixelrl
from pixelrl.backend.compiler import built, targets_of_this_cpu
from pixelrl.envs.make import make_env
from pixelrl.envs.render import tracer
from pixelrl.envs.render.gl import choose_backend
from pixelrl.runs import video
from pixelrl.settings.resolve import resolve
from pixelrl.settings.visual_shifts import parse_shift

SHORT = TINY | {"frames": 60, "warmup_frames": 20, "max_episode_frames": 32}
BALL = (ROOT / "examples/own_scene.xml").read_text()
ENDLESS = BALL.replace('size="2 2 0.1"', 'size="0 0 0.1"')
EVERY_SHAPE = Path(__file__).with_name("every_shape.xml").read_text()


def example():
    choose_backend()
    return runpy.run_path(str(ROOT / "examples/own_scene.py"))


def scene(xml, ends=False):
    """Each reset raises other hills, if there are any."""
    from dm_control import mujoco
    from dm_control.rl import control
    from dm_control.suite import base

    class Task(base.Task):
        def initialize_episode(self, physics):
            physics.model.hfield_data[:] = self.random.uniform(size=physics.model.hfield_data.shape)

        def get_observation(self, physics):
            return {"angle": physics.position(), "time": np.array(physics.time())}

        def get_reward(self, physics):
            return 1.0

        def get_termination(self, physics):
            return 0.0 if ends else None

    return control.Environment(mujoco.Physics.from_xml_string(xml), Task(), time_limit=0.3, control_timestep=0.1)


def composed():
    """Its model is compiled anew for each episode, with a ball of another size, and it has no camera."""
    from dm_control import composer, mjcf

    class Task(composer.NullTask):
        def initialize_episode_mjcf(self, random_state):
            self.root_entity.mjcf_model.find("body", "ball").geom[0].size = [random_state.uniform(0.03, 0.07)]

        def get_reward(self, physics):
            return physics.data.qpos[0]

    model = mjcf.from_xml_string(BALL)
    model.find("camera", "above").remove()
    task = Task(composer.ModelWrapperEntity(model))
    task.set_timesteps(control_timestep=0.05, physics_timestep=0.01)
    return composer.Environment(task, time_limit=2)


def opened(task, shift="none", trained=None, **settings):
    name, source = (task, None) if isinstance(task, str) else ("function:scene", task)
    setup = resolve({"task": name, "image_size": 48} | settings).environment.changed(trained=trained)
    return closing(make_env(setup, "evaluation", parse_shift(shift), source))


def played(task, render, shift="none", **settings):
    """The picture and the state, two steps into the second episode."""
    rng = np.random.default_rng(0)
    with opened(task, shift, render=render, **settings) as env:
        env.reset(100)
        for _ in range(2):
            env.step(env.spec.random_action(rng))
        assert env.renderer.endswith("traced") == (render == "quick")
        return env.picture.astype(int), env.simulator.state()


def assert_alike(quick, stock, mean=2):
    """A missing shadow, texture or small body would leave the mean low, but not the worst patch."""
    patches = (quick - stock).reshape(len(stock) // 4, 4, -1, 4, 3).mean((1, 3))
    assert np.abs(quick - stock).mean() < mean and np.abs(patches).max() < 30


@pytest.mark.parametrize("task", [partial(scene, EVERY_SHAPE), "dog-stand", "gym:Hopper-v5"], ids=["own", "dog", "gym"])
def test_quick_draws_meshes_skins_terrain_and_textures_as_stock_does_and_leaves_the_physics_alone(task):
    (quick, state), (stock, stock_state) = (played(task, render, image_size=84) for render in ("quick", "stock"))
    assert_alike(quick, stock)
    assert state.tobytes() == stock_state.tobytes()


def test_neither_kept_tiles_nor_a_cpu_without_wide_vectors_change_a_mesh(monkeypatch):
    usual = played(partial(scene, EVERY_SHAPE), "quick")[0]
    monkeypatch.setattr(tracer, "built", lambda program: built(program, targets_of_this_cpu()[-1]))
    monkeypatch.setattr(tracer, "tracer_library", tracer.tracer_library.__wrapped__)
    draw = tracer.Tracer.draw
    monkeypatch.setattr(tracer.Tracer, "draw", lambda self, *given: self.memory.fill(0) or draw(self, *given))
    assert np.abs(played(partial(scene, EVERY_SHAPE), "quick")[0] - usual).mean() < 0.05


def test_what_the_tracer_does_not_know_is_drawn_as_coarse():
    flat = partial(scene, BALL.replace('name="above"', 'name="above" projection="orthographic" fovy="2"'))
    with opened(flat, render="quick") as quick, opened(flat, render="coarse") as coarse:
        assert np.array_equal(quick.picture, coarse.picture) and "traced" not in quick.renderer


def test_a_marker_that_an_environment_adds_as_it_renders_is_traced():
    class Marked(gymnasium.Wrapper):
        def render(self):
            self.unwrapped.mujoco_renderer.viewer.add_marker(pos=np.array([0.4, 0, 0.3]), size=np.full(3, 0.2))
            return self.env.render()

    plain = partial(gymnasium.make, "InvertedPendulum-v5", render_mode="rgb_array", disable_env_checker=True)
    marked = played(lambda: Marked(plain()), "quick")[0]
    assert_alike(marked, played(lambda: Marked(plain()), "coarse")[0])
    assert np.abs(marked - played(plain, "quick")[0]).max() > 100


@pytest.mark.parametrize("make", [partial(scene, ENDLESS), composed], ids=["control", "composer"])
def test_stock_frames_and_the_physics_are_dm_controls_own_to_the_bit(make):
    action = np.full(2, 0.5, np.float32)
    with opened(make, render="stock") as env:
        env.reset(100)
        env.step(action)
        physics = env.simulator.env.env.physics
        assert np.array_equal(env.picture, physics.render(48, 48, 0 if physics.model.ncam else -1))
        env.reset(200)  # dm_control has a context of its own now
        env.step(action)
        picture, position = env.picture, env.simulator.env.env.physics.position()
    with opened(make, render="stock") as env, closing(make()) as plain:
        env.reset(200)
        env.step(action)
        plain.reset(), plain.step(action)
        assert np.array_equal(env.picture, picture) and position.tobytes() == plain.physics.position().tobytes()


@pytest.mark.parametrize("ends", [False, True])
def test_a_time_limit_is_no_termination(ends):
    with opened(partial(scene, BALL, ends), obs="state") as env:
        steps = [env.step(np.zeros(2, np.float32)) for _ in range(1 if ends else 3)]
    assert [(step.last, step.terminated) for step in steps] == [(False, False)] * (len(steps) - 1) + [(True, ends)]


def test_physics_that_diverges_ends_the_episode_and_not_the_run():
    with opened(partial(scene, BALL.replace('gear="2"', 'gear="1e30"')), obs="state") as env:
        assert env.step(np.ones(2, np.float32)).diverged
        assert not env.reset(1).last


@pytest.mark.parametrize("shift", ["colour:1", "camera:1", "light:1", "background:1"])
def test_a_shift_changes_the_picture_and_not_the_physics(shift):
    ball = partial(scene, BALL)
    (plain, state), (quick, shifted_state) = played(ball, "quick"), played(ball, "quick", shift)
    assert np.abs(quick - plain).mean() > 3 and state.tobytes() == shifted_state.tobytes()
    assert_alike(quick, played(ball, "stock", shift)[0])


def test_a_gymnasium_task_is_shifted_at_its_own_size_and_drawn_at_a_render_size():
    hopper = partial(played, "gym:Hopper-v5", "lean")
    assert np.abs(hopper("background:1", env_args="width=64,height=40")[0] - hopper()[0]).mean() > 20
    large = hopper(image_size=96)[0].astype(np.uint8)
    assert np.array_equal(hopper(render_size=96)[0], cv2.resize(large, (48, 48), interpolation=cv2.INTER_AREA))


def test_a_scenes_only_camera_is_its_default_but_not_for_a_run_that_has_learnt_from_the_free_one():
    with opened("gym:Hopper-v5") as new, opened("gym:Hopper-v5", camera="default,track") as both:
        free, track = np.hsplit(both.picture, 2)
        assert np.array_equal(new.picture, track) and not np.array_equal(free, track)
    with opened("gym:Hopper-v5", env_args="camera_id=-1") as asked:
        assert [part.name for part in asked.spec.parts] == ["render"]  # as earlier releases stored it
    for trained, picture in ((asked.spec, free), (new.spec, track)):
        with opened("gym:Hopper-v5", trained=trained) as env:
            assert np.array_equal(env.picture, picture)


def test_an_environment_that_is_dropped_unclosed_leaves_anothers_pictures_alone():
    dropped = opened("gym:Hopper-v5")
    with opened("gym:InvertedPendulum-v5") as env:
        before = env.picture
        del dropped
        gc.collect()
        env.reset(0)
        assert np.array_equal(env.picture, before) and before.std() > 3


def test_a_run_resumes_to_the_same_bits(capsys):
    make, settings = example()["ball_and_goal"], SHORT | {"train_shift": "colour", "render": "quick"}
    whole = pixelrl.train(make, **settings).out
    cut = pixelrl.train(make, **settings | {"frames": 40}).out
    pixelrl.train(make, out=cut, resume=True, frames=60)
    assert all(torch.equal(tensor, weights(cut)[name]) for name, tensor in weights(whole).items())
    assert "differently" not in capsys.readouterr().err


def test_composers_episodes_differ_and_each_is_restored():
    with opened(composed) as env:
        first = env.picture
        env.reset(100)
        assert not np.array_equal(env.picture, first)
        env.step(np.ones(2, np.float32))
        position, picture = env.position(), env.picture
        assert env.restore(position) and np.array_equal(env.picture, picture)


def test_a_run_in_workers_is_scored_filmed_and_loaded(monkeypatch):
    monkeypatch.setattr(video, "VIDEO_SIDE", 64)
    make = example()["ball_and_goal"]
    result = pixelrl.train(make, **SHORT | {"envs": 2, "vectors": "velocity"})
    assert pixelrl.evaluate(result.out, make).score == pytest.approx(result.score, abs=0.01)
    pixelrl.evaluate(result.out, make, shift="background", video="ball.avi")
    assert cv2.VideoCapture("ball.avi").get(cv2.CAP_PROP_FRAME_COUNT) == 1 + 32 / 2  # a step is two frames
    seen = {"render": np.zeros((84, 84, 3), np.uint8), "velocity": np.zeros(2)}
    assert pixelrl.load(result.out).act(seen).shape == (2,)


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        (partial(scene, BALL.replace(' ctrlrange="-1 1"', "")), {}, "Give each of its actuators a ctrlrange"),
        (partial(scene, BALL.replace("</mujoco>", "")), {}, "cannot be made.*XML"),
        (partial(scene, BALL), {"camera": "side"}, "cameras are: default, 0 or above"),
        (partial(scene, BALL), {"render": "own"}, "give --render stock"),
        (partial(scene, BALL), {"eval_shifts": "color_hard"}, "Use colour in its place"),
        (
            "gym:InvertedPendulum-v5",
            {"eval_shifts": "video_easy", "backgrounds": ROOT / "examples/study/differences.png"},
            "Use clips_easy",
        ),
        (Spot, {"eval_shifts": "colour"}, "changes a MuJoCo scene.*has none"),
        (Spot, {"render": "quick"}, "--render quick needs one of"),
        (Spot, {"render_size": 84}, "--render-size 84 needs one of"),
    ],
)
def test_what_cannot_work_is_refused(task, settings, message):
    with pytest.raises(pixelrl.InputError, match=message):
        pixelrl.train(task, **SHORT | settings)


def test_an_environment_that_exists_only_once_cannot_be_trained_in_and_shifted():
    with (
        gymnasium.make("Hopper-v5", render_mode="rgb_array") as env,
        pytest.raises(pixelrl.InputError, match="Pass a function"),
    ):
        pixelrl.train(env, **SHORT | {"eval_shifts": "colour"})
