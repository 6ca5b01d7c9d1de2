import gc
from contextlib import closing
from pathlib import Path

import cv2
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from helpers import TINY
from toys import Robot

import pixelrl
from pixelrl.envs.first_look import check_frames
from pixelrl.envs.make import make_env
from pixelrl.errors import EnvironmentFailedError
from pixelrl.imaging.reading import resized, to_frame
from pixelrl.settings.resolve import resolve
from pixelrl.spec import EnvSpec, PartSpec
from pixelrl.storage.run_folder import read_config

Box = spaces.Box
RAMP = np.tile(np.linspace(0, 1, 16), (16, 1))
LEVELS = np.round(255 * RAMP)
SHORT = TINY | {"frames": 20, "warmup_frames": 10}


class Showing(gymnasium.Env):
    """It always observes the same, and draws a picture that is white in its first row alone."""

    render_mode = "rgb_array"
    action_space = Box(-1, 1, (1,))

    def __init__(self, space, value):
        self.observation_space, self.value = space, value

    def reset(self, seed=None, options=None):
        return self.value, {}

    def step(self, action):
        return self.value, 0.0, False, True, {}

    def render(self):
        return np.pad(np.full((1, 16, 3), 255, np.uint8), ((0, 15), (0, 0), (0, 0)))


def showing(space, value, **settings):
    config = resolve(TINY | {"task": "function:toy", "frame_stack": 1} | settings)
    return closing(make_env(config.environment, "training", source=Showing(space, value)))


def ramp(low, high, shape, dtype=np.float32):
    """A space, and a value that goes from bound to bound along the width."""
    width = len(shape) - 1 - shape[::-1].index(16)
    values = low + (high - low) * RAMP[0].reshape(-1, *[1] * (len(shape) - 1 - width))
    return Box(low, high, shape, dtype), np.broadcast_to(values + 0.5 * (dtype != np.float32), shape).astype(dtype)


@pytest.mark.parametrize(
    ("declaration", "frames", "depth"),
    [
        ((0, 255, (16, 16, 3), np.uint8), 1, False),
        ((0, 255, (24, 16, 3), np.uint8), 1, False),
        ((0, 255, (16, 16), np.uint8), 1, False),
        ((0, 255, (16, 16, 1), np.uint8), 1, False),
        ((0, 255, (1, 16, 16), np.uint8), 1, False),
        ((0, 255, (3, 16, 16), np.uint8), 1, False),
        ((0, 1, (16, 16, 3)), 1, False),
        ((0, 255, (16, 16, 3)), 1, False),
        ((-1, 1, (3, 16, 16)), 1, False),
        ((0, 5, (16, 16)), 1, True),
        ((0, 65535, (16, 16), np.uint16), 1, True),
        ((0, 255, (3, 16, 16, 3), np.uint8), 3, False),
        ((0, 255, (2, 3, 16, 16), np.uint8), 2, False),
        ((0, 255, (4, 16, 16), np.uint8), 4, False),
        ((0, 255, (9, 16, 16), np.uint8), 3, False),
        ((0, 255, (16, 16, 4), np.uint8), 4, False),
    ],
    ids=str,
)
def test_an_image_is_scaled_by_its_bounds_in_any_layout(declaration, frames, depth):
    with showing(*ramp(*declaration)) as env:
        assert env.obs.shape == (frames, 16, 16, 3) and env.spec.parts[0].depth == depth
        assert np.abs(env.obs - LEVELS[..., None]).max() <= 1


def test_a_dark_frame_is_not_taken_for_one_between_0_and_1():
    with showing(Box(0, 255, (16, 16, 3)), np.ones((16, 16, 3), np.float32)) as env:
        assert env.obs.max() == 1


def test_a_mask_is_black_and_white():
    with showing(Box(0, 1, (16, 16), np.uint8), np.eye(16, dtype=np.uint8)) as env:
        assert np.array_equal(env.obs[0, ..., 0], 255 * np.eye(16)) and env.spec.parts[0].depth


@pytest.mark.parametrize(("shape", "axis", "order"), [((16, 16, 4), 2, [0, 1, 2, 3]), ((9, 16, 16), 0, range(9))])
def test_every_channel_of_a_stack_arrives_in_order(shape, axis, order):
    value = np.indices(shape)[axis].astype(np.uint8)
    with showing(Box(0, 255, shape, np.uint8), value, frame_stack=2) as env:
        assert list(dict.fromkeys(env.obs[:, 0, 0].ravel())) == list(order)
        assert np.array_equal(*np.split(env.obs, 2))


def test_each_channel_has_its_own_bounds():
    high = np.broadcast_to(np.float32([255, 255, 255, 5]), (16, 16, 4))
    with showing(Box(0 * high, high), high / 5) as env:
        assert (env.obs == 51).all()


def test_a_dicts_images_are_seen_and_not_its_render():
    space, value = ramp(0, 255, (16, 16, 3), np.uint8)
    nested = spaces.Dict(joints=Box(-1, 1, (3,)), top=space, wrist=spaces.Dict(rgb=space))
    observation = {"joints": np.float32([1, 2, 3]), "top": value, "wrist": {"rgb": 255 - value}}
    with showing(nested, observation) as env:
        assert env.spec.describe() == "top (1, 16, 16, 3), wrist/rgb (1, 16, 16, 3)"
        assert np.array_equal(env.picture, np.hstack([value, 255 - value]))
    with showing(nested, observation, images="wrist/rgb,render", vectors="joints[1:]") as env:
        assert list(env.obs.named) == ["wrist/rgb", "render", "joints"]
        assert env.obs["render"][0, :, 0, 0].tolist() == [255] + [0] * 15 and env.obs["joints"].tolist() == [[2, 3]]
    with showing(nested, observation, obs="state") as env:
        assert env.obs.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("shape", [(10, 8), (20, 20)])
def test_a_matrix_is_a_state(shape):
    with showing(Box(-np.inf, np.inf, shape), np.ones(shape, np.float32), obs="state") as env:
        assert env.obs.shape == (1, np.prod(shape))


@pytest.mark.parametrize("space", [Box(0, np.inf, (16, 16)), Box(0, 65535, (16, 16), np.uint16)], ids=str)
def test_where_bounds_are_infinite_or_useless_a_setting_gives_the_range(space):
    value = (30 + 15 * RAMP).round().astype(space.dtype)
    with pytest.raises(pixelrl.InputError, match="--image-range observation="), showing(space, value) as env:
        check_frames(env)
    with showing(space, value, image_range="30:45") as env:
        check_frames(env)
        assert np.array_equal(env.obs[0, ..., 0], LEVELS)


def test_depth_in_a_narrow_range_is_refused_until_a_range_is_given_and_missing_depth_is_black(capsys):
    value = np.where(RAMP < 1, RAMP, np.nan).astype(np.float32)
    with showing(Box(0, 50, (16, 16)), value) as env, pytest.raises(pixelrl.InputError, match="spans 5 of 255"):
        check_frames(env)
    with showing(Box(0, 50, (16, 16)), value, image_range="0:50") as env:
        check_frames(env)
        assert env.obs[0, 0, -2:, 0].tolist() == [5, 0] and "spans 5 of 255 levels" in capsys.readouterr().err


@pytest.mark.parametrize("header", ["format_version: 1", "format_version: 3\nimages: guessed"])
def test_a_run_of_format_1_goes_on_seeing_what_it_saw(header):
    Path("old.yaml").write_text(f"{header}\ntask: function:toy\npreset: fast\nimage_size: 16\nrender: lean\ncamera: 2")
    trained = EnvSpec((PartSpec("observation", (16, 16, 3)),), 3, (-1,), (1,))
    setup, (space, value) = read_config(Path("old.yaml")).environment.changed(trained=trained), ramp(-1, 1, (3, 16, 16))
    with closing(make_env(setup, "training", source=Showing(space, value))) as env:
        assert not env.obs[:, :, :8].any() and env.obs[:, :, 8:].all(), "the negative half was black"
    with closing(make_env(setup, "training", source=Showing(spaces.Dict(a=space), {"a": value}))) as env:
        assert env.obs[:, 0].all() and not env.obs[:, 1:].any(), "it saw render() in place of a Dict's images"
    with closing(make_env(setup.changed(task="gym:InvertedPendulum-v5"), "training")) as env:
        assert np.array_equal(env.picture, resized(env.simulator.env.render(), 16)), "in its own size and look"

    of_state = setup.changed(obs="state", trained=EnvSpec((PartSpec("state", (768,)),), 3, (-1,), (1,)))
    with closing(make_env(of_state, "training", source=Showing(spaces.Dict(a=space), {"a": value}))) as env:
        assert np.array_equal(env.obs[-1], value.ravel()), "its state held a Dict's images"


@pytest.mark.parametrize("settings", [{"task": "walker-walk"}, {"task": "gym:Hopper-v5", "camera": 0}])
def test_an_environments_own_picture_is_for_gymnasium_and_has_no_other_camera(settings):
    with pytest.raises(pixelrl.InputError, match="--render own"):
        resolve(settings | {"render": "own"})


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [(Box(0, 1, (16, 16, 3)), {}, "Every pixel of observation"), (Box(0, 1, (3,)), {"obs": "state"}, "state holds")],
)
def test_an_observation_of_nans_is_named_after_saving(space, settings, message):
    class Dying(Showing):
        steps = 0

        def step(self, action):
            self.steps += 1
            return self.value * (np.nan if self.steps > 12 else 1), *super().step(action)[1:]

    with pytest.raises(EnvironmentFailedError, match=f"{message}.* NaN.* saved at 12 frames"):
        pixelrl.train(Dying(space, np.random.default_rng(0).random(space.shape)), **SHORT, **settings)


def test_one_nan_does_not_darken_a_render():
    assert to_frame(np.where(RAMP > 0, RAMP, np.nan), 16)[0, [0, -1], 0].tolist() == [0, 255]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("--task gym:toys:Robot-v0 --images frnot", "Did you mean 'front'"),
        ("--task gym:toys:Robot-v0 --vectors front", "Did you mean 'joints'"),
        ("--task gym:toys:Robot-v0 --vectors joints[1:3]", "has 2 numbers"),
        ("--task gym:toys:Robot-v0 --vectors joints[1]", "Name each once"),
        ("--task gym:toys:Robot-v0 --vectors joints --obs state", "does not go with --obs"),
        ("--task gym:toys:Robot-v0 --image-range 5:0", "Write it like"),
        ("--task gym:toys:Robot-v0 --image-range top=0:5", "cannot apply to top"),
        ("--task gym:toys:Robot-v0 --images wrist --aug shift+oneof(jitter,flip)", "sees only depth"),
        ("--task gym:toys:Robot-v0 --render lean", "this is none"),
        ("--task gym:toys:Robot-v0 --camera 0", "this is none"),
        ("--task gym:toys:Spot-v0 --vectors joints", "observes no vectors"),
        ("--task gym:InvertedPendulum-v5 --camera top", "cameras are: default"),
        ("--images front", "--camera chooses"),
        ("--camera 0,fixed", "one camera twice"),
        ("--vectors joints", "position, velocity"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(cli, arguments, advice):
    status, text = cli("train", *arguments.split())
    assert status == 2 and advice in text


@pytest.mark.parametrize(
    ("change", "message"),
    [({"joints": [np.nan, 0]}, "joints holds NaN"), ({"joints": [1]}, "joints has shape"), ({"wrist": None}, "wrist")],
)
def test_a_bad_observation_in_mid_run_is_named_after_saving(change, message):
    class Failing(Robot):
        steps = 0

        def step(self, action):
            observation, *rest = super().step(action)
            self.steps += 1
            return observation | (change if self.steps > 12 else {}), *rest

    with pytest.raises(pixelrl.TrainingError, match=f"{message}.* saved at 12 frames"):
        pixelrl.train(Failing, vectors="joints", **SHORT)


def open_task(task, stream="training", **settings):
    return closing(make_env(resolve({"task": task} | settings).environment, stream))


def test_a_suite_tasks_cameras_and_vectors_are_dm_controls():
    with open_task("cartpole-swingup", preset="standard", camera="lookatcart,0", vectors="velocity") as env:
        step, physics = env.step(np.ones(1)), env.simulator.physics
        assert env.setup.pixels == "84 px stock, camera lookatcart,0, with vectors velocity"
        for name in ("lookatcart", "fixed"):
            assert np.array_equal(step.frame[name], physics.render(84, 84, name))
        assert step.frame["velocity"] == pytest.approx(physics.velocity())


@pytest.mark.parametrize("task", ["cartpole-swingup", "walker-walk"])
def test_a_frame_drawn_larger_is_the_mean_of_physics_renders_pixels(task):
    with open_task(task, render="stock", render_size=84, image_size=42, fovea=1) as env:
        step = env.step(np.ones(env.spec.action_size))
        means = env.simulator.physics.render(84, 84, 0).reshape(42, 2, 42, 2, 3).mean((1, 3))
        assert np.abs(step.frame - means).max() <= 0.5
        assert env.setup.pixels == "84 px stock"


def test_dmc100k_sees_physics_render_at_84_px_and_nothing_else():
    from dm_control import suite

    with closing(make_env(resolve({"preset": "dmc100k", "task": "reacher-easy"}).environment, "training")) as env:
        env.reset(0)
        frame = env.step(np.ones(2)).frame
        stock = suite.load("reacher", "easy").physics
        stock.model.geom_pos[:], stock.model.geom_size[:] = (
            getattr(env.simulator.physics.model, name) for name in ("geom_pos", "geom_size")
        )
        with stock.reset_context():
            stock.set_state(env.simulator.physics.get_state())
        assert np.array_equal(frame, resized(stock.render(84, 84, 0), 38))


def test_a_backdrop_is_drawn_at_the_render_size_too():
    with (
        open_task("cartpole-swingup", render_size=64, train_shift="background:1") as shrunk,
        open_task("cartpole-swingup", image_size=64, render_size=0, train_shift="background:1") as whole,
    ):
        assert np.abs(shrunk.picture - whole.picture.reshape(32, 2, 32, 2, 3).mean((1, 3))).max() <= 0.5


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"render_size": 24}, "frames only shrink"),
        ({"render_size": 84, "task": "gym:Hopper-v5", "render": "own"}, "Leave out it"),
        ({"render_size": 84, "obs": "state"}, "Change one"),
    ],
)
def test_a_render_size_that_cannot_be_honoured_is_refused(settings, fix):
    with pytest.raises(pixelrl.InputError, match=fix):
        resolve(settings)


def test_coarse_frames_are_within_a_grey_level_of_stock():
    frames = {}
    for render in ("stock", "coarse", "lean"):
        with open_task("walker-walk", preset="standard", render=render) as env:
            frames[render] = env.picture.astype(float)
    coarse, lean = (np.abs(frames[render] - frames["stock"]).mean() for render in ("coarse", "lean"))
    assert 0 < coarse < 1 < lean


def test_size_look_and_cameras_reach_gymnasiums_mujoco():
    task, shown = "gym:HalfCheetah-v5", {}
    with (
        open_task(task, render="stock", env_args="camera_id=-1") as stock,
        open_task(task, "evaluation", camera="default,track") as lean,
    ):
        assert stock.simulator.observer.cameras.render()["default"].shape == (32, 32, 3)
        for name, env in (("stock", stock), ("lean", lean)):  # each draws after the other has
            env.simulator.reset(3, turn=0, scored=False)
            shown[name] = env.simulator.observe()
    with gymnasium.make("HalfCheetah-v5", render_mode="rgb_array", width=32, height=32) as plain:
        plain.reset(seed=0)
        plain.render()
        plain.reset(seed=3)
        assert np.array_equal(shown["stock"]["render"], plain.render())
    gaps = [np.abs(shown["lean"][name] - shown["stock"]["render"].astype(int)).mean() for name in ("default", "track")]
    assert 0 < gaps[0] < gaps[1]
    with open_task(task, env_args="width=48,height=40") as env:
        (picture,) = env.simulator.observer.cameras.render().values()
        assert picture.shape == (40, 48, 3) and np.array_equal(env.picture, resized(picture, 32))


def test_a_manipulation_task_steps_as_dm_control_does_and_is_restored():
    from dm_control import manipulation

    from pixelrl.settings.tasks import MANIPULATION_TASKS
    from pixelrl.support.streams import derive_seed

    assert sorted(f"{task}_vision" for task in MANIPULATION_TASKS) == sorted(
        manipulation.get_environments_by_tag("vision")
    )
    plain = manipulation.load("reach_duplo_vision", seed=derive_seed(1, "training", 1))
    plain.reset()
    settings = {"preset": "standard", "action_repeat": 1, "vectors": "jaco_arm/joints_pos"}
    with open_task("reach_duplo_vision", **settings) as env:
        env.reset(1)
        step, theirs = env.step(np.full(9, 0.5)), plain.step(env.spec.to_env_units(np.full(9, 0.5)))
        assert step.reward == theirs.reward and env.simulator.success is False
        assert np.array_equal(step.frame["front_close"], theirs.observation["front_close"][0])
        assert step.frame["jaco_arm/joints_pos"] == pytest.approx(theirs.observation["jaco_arm/joints_pos"].ravel())
        position = env.position()
        env.reset(2)
        assert env.restore(position)


def test_two_environments_that_draw_their_own_observations_keep_apart():
    def make():
        drawing = gymnasium.make("InvertedPendulum-v5", render_mode="rgb_array", width=16, height=16)
        return gymnasium.wrappers.AddRenderObservation(drawing, render_only=False)

    config = resolve({"task": "function:make", "vectors": "state[:1]"})
    with closing(make_env(config.environment, "training", source=make)) as first:
        alone = first.reset(1).frame["pixels"]
        make_env(config.environment.changed(seed=2), "training", source=make).close()
        gc.collect()
        assert np.array_equal(first.reset(1).frame["pixels"], alone) and alone.any()
    with pytest.raises(pixelrl.InputError, match="Add --images render"):
        pixelrl.train(make, render="lean")


def test_a_tuple_may_hold_an_image_beside_what_has_no_numbers():
    space, value = ramp(0, 255, (16, 16, 3), np.uint8)
    run = pixelrl.train(Showing(spaces.Tuple([spaces.Space(), space]), ("go left", value)), **SHORT).out
    assert pixelrl.load(run).act(("go left", value)) == pixelrl.load(run).act(value)


def test_a_mujoco_run_is_filmed_large_and_scored_on_stock_frames(cli):
    run = pixelrl.train("gym:InvertedPendulum-v5", **SHORT, max_episode_frames=3).out
    status, text = cli("eval", run, "--video", "run.avi", "--render", "stock")
    large, seen = np.split(cv2.VideoCapture("run.avi").read()[1], 2, axis=1)
    assert status == 0 and seen.any() and np.abs(resized(large, 16).astype(int) - resized(seen, 16)).mean() < 3, text
