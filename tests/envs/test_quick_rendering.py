"""The ray tracer behind --render quick, held to MuJoCo's own pictures."""

from contextlib import closing

import numpy as np
import pytest
from helpers import CARTPOLE

import pixelrl
from pixelrl.backend.compiler import built, targets_of_this_cpu
from pixelrl.envs.make import make_env
from pixelrl.envs.render import tracer
from pixelrl.settings.resolve import resolve
from pixelrl.settings.visual_shifts import parse_shift

SCENES = "ball_in_cup-catch cartpole-swingup finger-turn_hard quadruped-run reacher-hard walker-walk stacker-stack_2"


def open_env(task, render, shift="none", **settings):
    setup = resolve({"task": task, "render": render, "image_size": 84} | settings).environment
    return closing(make_env(setup, "evaluation", parse_shift(shift)))


def pictures(task, render, shift="none", **settings):
    """Two from the second episode, so that what was kept from the first would show."""
    rng = np.random.default_rng(0)
    with open_env(task, render, shift, action_repeat=30, **settings) as env:
        env.reset(100)
        seen = [env.step(env.spec.random_action(rng)) and env.picture.astype(int) for _ in range(2)]
        assert render != "quick" or all(camera.tracer.matches for camera in env.simulator.cameras.values())
    return np.array(seen)


def assert_alike(quick, stock):
    """A missing shadow, mirror image or small body would leave the mean low, but not the worst patch."""
    difference = quick - stock
    patches = difference.reshape(len(stock), 21, 4, -1, 4, 3).mean((2, 4))
    assert np.abs(difference).mean() < 1 and np.abs(patches).max() < 22


@pytest.mark.parametrize("task", SCENES.split())
def test_it_draws_what_stock_does(task):
    assert_alike(pictures(task, "quick", camera="0,1"), pictures(task, "stock", camera="0,1"))


@pytest.mark.parametrize("shift", ["colour:1+camera:1+light:1", "paint_hard", "background:1"])
def test_it_follows_the_visual_shifts(shift):
    assert_alike(pictures("walker-walk", "quick", shift), pictures("walker-walk", "stock", shift))


@pytest.mark.parametrize("task", ["cartpole-swingup", "reacher-hard", "finger-turn_hard"])
def test_tiles_that_are_kept_from_the_last_frame_change_no_pixel(task):
    rng = np.random.default_rng(0)
    with open_env(task, "quick", image_size=61) as keeping, open_env(task, "quick", image_size=61) as forgetting:
        for _ in range(100):
            forgetting.simulator.camera.tracer.memory[:] = 0
            action = keeping.spec.random_action(rng)
            assert np.array_equal(keeping.step(action).frame, forgetting.step(action).frame)


def test_a_cpu_without_wide_vectors_draws_the_same(monkeypatch):
    usual = pictures("walker-walk", "quick")
    monkeypatch.setattr(tracer, "built", lambda program: built(program, targets_of_this_cpu()[-1]))
    monkeypatch.setattr(tracer, "tracer_library", tracer.tracer_library.__wrapped__)
    assert np.abs(pictures("walker-walk", "quick") - usual).mean() < 0.02


def first_picture(task, render):
    with open_env(task, render) as env:
        return env.picture


@pytest.mark.parametrize("trouble", ["cannot be compiled", "does not match MuJoCo"])
def test_mujoco_draws_and_a_line_says_so_where_the_tracer(trouble, monkeypatch, capsys):
    if trouble == "cannot be compiled":
        monkeypatch.setenv("CXX", "false")
        monkeypatch.setattr(tracer, "tracer_library", tracer.tracer_library.__wrapped__)
    else:
        usual = tracer.mipmaps
        monkeypatch.setattr(tracer, "mipmaps", lambda *given: (usual(*given)[0], ~usual(*given)[1]))
    assert np.array_equal(first_picture("walker-walk", "quick"), first_picture("walker-walk", "coarse"))
    assert trouble in capsys.readouterr().err


def test_a_run_on_it_resumes_to_the_same_bits():
    settings = CARTPOLE | {"render": "quick", "render_size": 42}
    whole = pixelrl.train(**settings).out
    cut = pixelrl.train(**settings | {"frames": 300}).out
    pixelrl.train(out=cut, resume=True, frames=400)
    assert pixelrl.evaluate(cut).returns == pixelrl.evaluate(whole).returns
