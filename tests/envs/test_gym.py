from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from toys import TINY, Spot

import pixelrl
from pixelrl.envs.make import make_env
from pixelrl.settings.resolve import resolve
from pixelrl.support.files import read_rows


def open_env(function, **settings):
    return closing(make_env(resolve(TINY | {"task": "function:toy"} | settings), "training", function=function))


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image.repeat(3, axis=1),
        lambda image: image[..., 0],
        lambda image: image[..., :1],
        lambda image: image.transpose(2, 0, 1),
        lambda image: image[None, ..., 0],
        lambda image: np.dstack([image, image[..., :1]]),
        lambda image: (image / 255).astype(np.float32),
    ],
    ids=["non-square", "grey", "one channel", "channels first", "grey first", "RGBA", "float"],
)
def test_any_image_becomes_the_same_frame(convert):
    def make():
        example = convert(Spot().image)
        return gymnasium.wrappers.TransformObservation(
            Spot(), convert, spaces.Box(0, 255, example.shape, example.dtype)
        )

    with open_env(make) as converted, open_env(Spot) as plain:
        assert converted.obs.shape == (3, 16, 16, 3)
        assert np.array_equal(converted.obs[..., 0], plain.obs[..., 0])


def test_a_reused_array_gives_distinct_frames():
    with open_env(lambda: Spot(clutter=100)) as env:
        env.step(np.zeros(1))
        env.step(np.zeros(1))
        assert len({frame.tobytes() for frame in env.obs}) == 3


def test_a_termination_is_not_a_time_limit():
    with closing(make_env(resolve({"task": "gym:CartPole-v1", "agent": "qr-dqn"}), "training")) as env:
        assert env.obs.std() > 0, "it is rendered, as its observations are not images"
        while not (step := env.step(np.ones(1))).last:
            assert not step.terminated
        assert step.terminated
    with open_env(lambda: Spot(steps=1)) as env:
        step = env.step(np.ones(1))
        assert step.last and not step.terminated


def test_a_function_with_lopsided_bounds_one_step_episodes_and_no_warm_up(cli):
    result = pixelrl.train(lambda: Spot(steps=1, low=2, high=10), frames=30, warmup_frames=0, n_step=3, **TINY)
    assert int(read_rows(result.out / "train.csv")[-1]["updates"]) > 0
    assert 2 < pixelrl.load(result.out).act(np.zeros((50, 70), np.uint8))[0] < 10
    status, text = cli("eval", result.out)
    assert status == 2 and "Python function" in text


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("--task gym:CartPole-v1", "--agent qr-dqn"),
        ("--task gym:Pendulum-v1 --agent qr-dqn", "Use one of: tqc, sac"),
        ("--task humanoid-walk --agent qr-dqn", "at most 6 actuators"),
        ("--task cartpole-swingup --agent maddpg --members 2", "--members 1"),
        ("--task gym:toys:Team-v0", "--agent maddpg"),
        ("--task gym:toys:Spot-v0 --obs state", "has no state"),
        ("--task gym:Pendulm-v1", "Pendulum"),
        ("--task gym:nowhere:Thing-v0", "Cannot import"),
        ("--task Pendulum-v1", "gym:Pendulum-v1"),
    ],
)
def test_what_does_not_fit_names_what_would(cli, tmp_path, arguments, advice):
    status, text = cli("train", *arguments.split())
    assert status == 2 and advice in text
    assert not list(tmp_path.iterdir())
