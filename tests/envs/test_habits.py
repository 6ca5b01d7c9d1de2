"""Look-alikes of well-known libraries, each with what pixelrl relies on and no more."""

from contextlib import closing
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.mujoco.inverted_pendulum_v5 import InvertedPendulumEnv
from gymnasium.spaces import Box, Dict
from helpers import TINY, toy_agent
from toys import Spot

import pixelrl
from pixelrl.envs.make import make_env
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.resolve import resolve
from pixelrl.spec import Declared, EnvSpec, PartSpec


def trained_on(name, axes="", frame_stack=3):
    """The spec of a run that read its environment by the spaces alone, as release 0.2 did."""
    declared = Declared(axes, (0,), (255,), True) if axes else None
    return EnvSpec((PartSpec(name, (16, 16, 3), declared=declared),), frame_stack, (-1,), (1,))


def opened(source, stream="training", stored=None, **settings):
    setup = resolve(TINY | {"task": "function:toy"} | settings).environment
    return closing(make_env(setup.changed(trained=stored), stream, source=source))


class Counting(gymnasium.Env):
    """Every number of its observation is ten times the count of its steps."""

    action_space = Box(-1, 1, (1,))
    render_mode = "rgb_array"

    def __init__(self, shape=(16, 16)):
        self.observation_space, self.shape = Box(0, 255, shape, np.uint8), shape

    def reset(self, seed=None, options=None):
        self.count = -1
        return self.step(None)[0], {}

    def step(self, action):
        self.count += 1
        return np.full(self.shape, 10 * self.count, np.uint8), 0.0, False, False, {}

    def render(self):
        return np.eye(16)


def grey_stack(frames=3):
    return wrappers.FrameStackObservation(Counting(), frames)


def test_a_stack_of_three_grey_frames_is_no_colour_picture():
    with opened(grey_stack, frame_stack=1) as env:
        env.step(np.zeros(1))
        env.step(np.zeros(1))
        assert env.obs[:, 0, 0].tolist() == [[0] * 3, [10] * 3, [20] * 3]


class Highway(Counting):
    __module__ = "highway_env.envs"

    def __init__(self, config):
        self.config = config
        super().__init__((config["observation"]["stack_size"], *config["observation"]["observation_shape"]))


def test_a_stack_is_not_stacked_again():
    highway = {"env_args": "config={observation: {stack_size: 3, observation_shape: (32, 16)}}"}
    for source, settings, frames in ((lambda: grey_stack(4), {}, 4), (Highway, highway, 3)):
        with pytest.raises(pixelrl.InputError, match=f"stacks {frames} frames itself.* --frame-stack 1"):
            opened(source, **settings)
        with opened(source, **settings, frame_stack=1) as env:
            assert env.obs.shape == (frames, 16, 16, 3)


class Maze(Counting):
    __module__ = "minigrid.envs"

    def __init__(self, view):
        super().__init__((view, view, 3))
        self.observation_space = Dict(image=self.observation_space)

    def step(self, action):
        codes, *rest = super().step(action)
        return {"image": codes}, *rest


@pytest.mark.parametrize("view", [7, 9])
def test_minigrids_codes_are_neither_taken_for_pixels_nor_passed_over(view):
    with pytest.raises(pixelrl.InputError, match=r"codes of cells.*agent_pov=true"):
        opened(Maze(view))
    with opened(Maze(view), obs="state") as env:
        assert env.obs.shape == (1, view * view * 3)
    with opened(Maze(view), images="render") as env:
        assert env.picture.max() == 255


def test_minigrids_own_pixels_are_seen():
    class RGBImgPartialObsWrapper(gymnasium.Wrapper):
        pass

    with opened(RGBImgPartialObsWrapper(Maze(56))) as env:
        assert env.spec.parts[0].name == "image"


class Game(Counting):
    __module__ = "ale_py.env"

    def __init__(self, frameskip=4):
        super().__init__()
        self._frameskip, self._game = frameskip, "pong"


def test_an_action_repeat_never_multiplies_a_frame_skip():
    for source, fix in ((Game, "frameskip=1"), (wrappers.MaxAndSkipObservation(Counting()), "remove MaxAndSkip")):
        with pytest.raises(pixelrl.InputError, match=f"holds each action for 4 frames.*{fix}"):
            opened(source, action_repeat=4)
    for settings, steps in (({}, 1), ({"action_repeat": 4, "env_args": "frameskip=1"}, 4)):
        with opened(Game, **settings) as env:
            assert env.step(np.zeros(1)).frames == steps


class Sawyer(Counting):
    __module__ = "metaworld.envs"
    seeded_rand_vec, _freeze_rand_vec = False, True

    def seed(self, seed):
        self.np_random = np.random.default_rng(seed)

    def set_task(self, goal):
        self.goal, self._freeze_rand_vec = goal, True

    def reset(self, seed=None, options=None):
        if self.seeded_rand_vec and not self._freeze_rand_vec:
            self.goal = self.np_random.random()
        return super().reset()


class GoalChooser(gymnasium.Wrapper):
    tasks, sample_tasks_on_reset = (1, 2), True

    def toggle_sample_tasks_on_reset(self, on):
        self.sample_tasks_on_reset = on

    def reset(self, *, seed=None, options=None):
        if self.sample_tasks_on_reset:
            self.unwrapped.set_task(self.np_random.choice(self.tasks))
        return self.env.reset(seed=seed)


def test_meta_worlds_goals_follow_the_seed_and_evaluation_has_its_own():
    def goals(stream, **arguments):
        sawyer = Sawyer()
        sawyer.spec = SimpleNamespace(kwargs=arguments)
        with opened(lambda: GoalChooser(sawyer), stream) as env:
            return [env.reset(episode) and sawyer.goal for episode in range(8)]

    assert goals("training") == goals("training") and len({*goals("training"), *goals("evaluation")}) == 16
    assert goals("training", seed=0) == goals("training", seed=0) and set(goals("training", seed=0)) == {1, 2}


def test_meta_worlds_cameras_are_turned_upright(tmp_path):
    class Arm(InvertedPendulumEnv):
        __module__ = "metaworld.envs"

        def seed(self, seed):
            pass

    (tmp_path / "arm.xml").write_text("""
        <mujoco><worldbody>
          <camera name="corner" pos="0 -2 0" xyaxes="-1 0 0 0 0 -1"/>
          <camera name="front" pos="0 -2 0" xyaxes="1 0 0 0 0 1"/>
          <body pos="0.4 0 0.4"><joint name="a" type="slide"/><joint/><geom size="0.3"/></body>
        </worldbody><actuator><motor joint="a" ctrlrange="-1 1"/></actuator></mujoco>""")

    def make():
        return Arm(str(tmp_path / "arm.xml"), render_mode="rgb_array")

    seen = []
    with opened(make, camera="corner,front") as env:
        corner, front = (env.stack[-1][name].astype(int) for name in ("corner", "front"))
        actor = toy_agent(spec={"parts": env.spec.parts}).policy
        actor.register_forward_pre_hook(lambda _, given: seen.append(given[0]["corner"][0, -1]))
        user = pixelrl.Policy(actor, env.spec, 1)
        user.act(env.simulator.observer.cameras.render())
        env.simulator.observer.begin_filming(16)
        filmed = env.simulator.large_picture(16)
    assert np.array_equal(seen[0], corner), "a policy is given what the environment draws"
    assert front[:8, 8:].any() and not front[8:].any()
    assert np.abs(corner - front).mean() < 1 and np.abs(filmed - front).mean() < 3
    with opened(make, stored=trained_on("corner"), camera="corner") as env:
        assert np.abs(env.picture[::-1, ::-1] - front).mean() < 1


def test_a_released_run_goes_on_seeing_and_acting_as_it_did():
    with opened(grey_stack, stored=trained_on("observation", "chw", 1), frame_stack=1) as env:
        assert env.obs.shape == (1, 16, 16, 3) and env.step(np.zeros(1)).frame[0, 0].tolist() == [0, 0, 10]
    for view, stored in ((9, trained_on("image", "hwc")), (7, trained_on("render"))):
        with opened(Maze(view), stored=stored) as env:
            assert env.spec == stored
    game = Game()
    game.action_space = Box(0, 2, (1,), np.int64)
    with opened(game, stored=trained_on("observation", "hw")) as env:
        assert env.spec.to_env_units(np.array([0.9])) == pytest.approx(1.9)


class FarDepth(Counting):
    def __init__(self):
        super().__init__()
        self.observation_space = Box(0, 5000, (16, 16))


@pytest.mark.parametrize(
    ("source", "settings"),
    [(lambda: grey_stack(4), {}), (Game, {"action_repeat": 4}), (Game, {"aug": "chroma_key"}), (FarDepth, {})],
    ids=["a stack of stacks", "two frame skips", "chroma_key", "useless bounds"],
)
def test_a_stored_run_goes_on_with_settings_that_a_new_one_is_refused(source, settings, monkeypatch):
    settings = TINY | {"frames": 16, "warmup_frames": 8, "max_episode_frames": 8, "task_name": "toy"} | settings
    with pytest.raises(pixelrl.InputError):
        pixelrl.train(source, **settings)
    with monkeypatch.context() as as_in_an_earlier_release:
        as_in_an_earlier_release.setattr(EnvSetup, "refuse_in_a_new_run", lambda *_: None)
        run = pixelrl.train(source, **settings).out
    assert pixelrl.train(source, out=run, resume=True, frames=24, task_name="toy").frames == 24
    assert pixelrl.evaluate(run, source).returns == [0]


@pytest.mark.filterwarnings("ignore:.*render_modes")
def test_an_environment_that_lists_no_render_modes_is_told_how_to_give_pictures(cli, monkeypatch):
    class Blind(Spot):
        metadata = {}  # noqa: RUF012

        def __init__(self):
            super().__init__()
            self.observation_space = Box(0, 1, (3,))

    monkeypatch.setitem(gymnasium.registry, "Blind-v0", gymnasium.envs.registration.EnvSpec("Blind-v0", Blind))
    status, text = cli("train", "--task", "gym:Blind-v0")
    assert status == 2 and "has no images" in text
