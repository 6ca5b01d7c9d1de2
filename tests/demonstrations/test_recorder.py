"""Episodes that pixelrl writes, as Minari and pixelrl read them."""

import errno
import io
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium.wrappers import FrameStackObservation, GrayscaleObservation
from toys import Robot, Spot, Team

import pixelrl
from pixelrl import InputError
from pixelrl.bundle import leaves
from pixelrl.demonstrations import minari_format
from pixelrl.demonstrations.reading import read_episodes
from pixelrl.demonstrations.recorder import Recorder
from pixelrl.demonstrations.writing import write_steps
from pixelrl.envs.make import make_env
from pixelrl.settings.resolve import resolve
from pixelrl.storage.policy_file import read_policy
from pixelrl.support.streams import derive_seed

TOYS = {
    "cameras and a vector": (Robot, {"vectors": "joints[0:1]", "image_range": "wrist=1:4", "state_critic": True}),
    "discrete": (lambda: Spot(discrete=True), {"agent": "qr-dqn"}),
    "other bounds": (lambda: Spot(low=2.0, high=6.0), {}),
    "a grey stack": (lambda: FrameStackObservation(GrayscaleObservation(Spot()), 3), {"frame_stack": 1}),
    "team": (Team, {"agent": "maddpg"}),
    "state": (Robot, {"obs": "state"}),
}


def live(source, **settings):
    given = {"task": "function:toy", "image_size": 16, "action_repeat": 2} | settings
    return make_env(resolve(given).environment, "evaluation", source=source)


def read(path, env, rate=None):
    return [list(episode) for episode in read_episodes(str(path), env.setup, env.spec, rate)]


def random_episode(env, kept):
    rng, action, step = np.random.default_rng(0), None, env.reset(0)
    while True:
        kept.append((action, step))
        yield step
        if step.last:
            return
        step = env.step(action := env.spec.random_action(rng))


def assert_same(episode, expected):
    assert episode[0][0] is None
    assert np.allclose([action for action, _ in episode[1:]], [action for action, _ in expected[1:]], atol=1e-6)
    for (_, step), (_, wanted) in zip(episode, expected, strict=True):
        np.testing.assert_equal([leaves(step.frame), step.state], [leaves(wanted.frame), wanted.state])
        assert step.reward == pytest.approx(wanted.reward) and step[3:] == wanted[3:]


def play(recorder, steps):
    recorder.reset(seed=0)
    for _ in range(steps):
        recorder.step(np.float32([0.5]))


def lengths(path):
    return [len(episode) for episode in minari.MinariDataset(f"{path}/data")]


@pytest.mark.parametrize("toy", TOYS)
def test_written_steps_are_read_back_exactly(toy):
    env, expected = live(TOYS[toy][0], **TOYS[toy][1]), []
    write_steps(Path("out"), env, random_episode(env, expected))
    assert [step.frames for _, step in expected] == [0, 2, 2, 1]
    assert_same(*read("out", env), expected)


@pytest.mark.parametrize("toy", TOYS)
def test_a_recorders_held_actions_are_read_as_the_agents_steps(toy):
    make, settings = TOYS[toy]
    env, expected = live(Recorder(make(), "out"), **settings), []
    list(random_episode(env, expected))
    assert lengths("out") == [5]
    assert_same(*read("out", env), expected)


def test_a_recorder_draws_what_training_draws(capsys):
    def make():
        return gymnasium.make("InvertedPendulum-v5", render_mode="rgb_array", max_episode_steps=4)

    with closing(live(make, render="lean")) as env, Recorder(make(), "out", render="lean", image_size=16) as recorder:
        list(random_episode(env, expected := []))
        recorder.reset(seed=derive_seed(env.setup.seed, "evaluation", 0))
        for action, step in expected[1:]:
            for _ in range(step.frames):
                recorder.step(env.spec.to_env_units(action))
    assert_same(*read("out", env), expected)
    assert "drawn at" not in capsys.readouterr().err
    read_episodes("out", env.setup.changed(render="stock"), env.spec, None)
    assert "drawn at 16 px lean, and this run draws at 16 px stock" in capsys.readouterr().err


def test_an_upside_down_camera_is_turned_once():
    env, expected = live(Spot), []
    write_steps(Path("as_seen"), env, random_episode(env, expected))
    list(random_episode(live(Recorder(Spot(), "as_given")), []))
    env.spec = replace(env.spec, parts=(replace(env.spec.parts[0], upside_down=True),))
    assert_same(*read("as_seen", env), expected)
    turned = [(action, step._replace(frame=np.rot90(step.frame, 2))) for action, step in expected]
    assert_same(*read("as_given", env), turned)


def test_minari_loads_ours_by_name_without_loss(monkeypatch):
    noise = np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)  # large enough for Minari's JPEG
    env = gymnasium.wrappers.TransformObservation(
        Spot(), lambda _: noise, gymnasium.spaces.Box(0, 255, noise.shape, "u1")
    )
    play(Recorder(env, "toys/noise-v1"), 5)
    monkeypatch.setenv("MINARI_DATASETS_PATH", ".")
    data = minari.load_dataset("toys/noise-v1")
    assert (data.spec.dataset_name, data.total_steps) == ("noise", 5)
    assert (data[0].observations == noise).all() and data[0].actions.tolist() == [[0.5]] * 5
    assert data[0].truncations.tolist() == [False] * 4 + [True] and not data[0].terminations.any()


def test_a_script_that_dies_while_saving_loses_no_earlier_episode_and_goes_on(monkeypatch):
    def die(path, text):
        raise KeyboardInterrupt

    play(Recorder(Spot(steps=2), "out"), 2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(minari_format, "write_atomically", die)
        play(Recorder(Spot(steps=3), "out"), 3)
    assert lengths("out") == [2]
    play(Recorder(Spot(steps=4), "out"), 4)
    assert lengths("out") == [2, 3, 4] and minari.MinariDataset("out/data").total_steps == 9


def test_an_unfinished_episode_is_kept_unless_it_is_discarded():
    with Recorder(Spot(), "out") as recorder:
        play(recorder, 1)
        play(recorder, 2)
        recorder.discard()
        play(recorder, 3)
    assert lengths("out") == [1, 3]


def test_a_deleted_episode_is_left_out_and_a_new_one_takes_its_place(capsys):
    recorder = Recorder(Spot(), "out")
    for steps in (1, 2, 3, 5):
        play(recorder, steps)
    shutil.rmtree("out/data/1")
    assert [len(episode) - 1 for episode in read("out", live(recorder.env, action_repeat=1))] == [1, 3, 5]
    assert "has 3 of its 4 episodes" in capsys.readouterr().err
    with Recorder(Spot(), "out") as later:
        play(later, 4)
    shutil.rmtree("out/data/0")
    play(recorder, 5)
    play(recorder, 5)
    assert lengths("out") == [5, 4, 3, 5, 5] and minari.MinariDataset("out/data").total_steps == 22


@pytest.mark.parametrize("failing", ["pyarrow.dataset.write_dataset", f"{minari_format.__name__}.write_atomically"])
def test_a_full_disk_closes_the_robot_and_the_episode_is_saved_once_when_there_is_room(monkeypatch, failing):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    play(recorder := Recorder(robot := Spot(), "out"), 5)
    robot.close = Mock()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"), recorder:
        patch.setattr(failing, full)
        play(recorder, 3)
    robot.close.assert_called_once()
    recorder.close()
    play(Recorder(Spot(), "out"), 5)
    assert lengths("out") == [5, 3, 5]


def test_saving_an_episode_does_not_go_through_the_earlier_ones_files(monkeypatch):
    recorder, opened, open_file = Recorder(Spot(steps=1), "out"), [], io.open
    for _ in range(3):
        play(recorder, 1)
    monkeypatch.setattr(
        io, "open", lambda file, *a, **k: opened.append(Path(file).parent.name) or open_file(file, *a, **k)
    )
    play(recorder, 1)
    assert set(opened) & {"0", "1", "2", "3"} == {"3"}


@pytest.mark.parametrize(
    ("helped", "left_alone"),
    [
        ({"intervene_action": [-0.25]}, {}),
        ({"is_intervention": True, "teleop_action": [-0.25]}, {"is_intervention": False, "teleop_action": [0.0]}),
    ],
    ids=["HIL-SERL", "gym-hil"],
)
def test_the_stored_action_is_the_one_that_was_carried_out(helped, left_alone):
    class Overruled(Spot):
        def step(self, action):
            *result, _ = super().step(action)
            return *result, helped if self.count == 2 else left_alone

    with Recorder(Overruled(), "out") as recorder:
        recorder.reset()
        recorder.step([7.0])  # Spot asserts that it gets an action within its bounds
        recorder.step([1.0])
    assert minari.MinariDataset("out/data")[0].actions.tolist() == [[1], [-0.25]]
    env = live(Overruled, action_repeat=1)
    write_steps(Path("played"), env, random_episode(env, []))
    assert (minari.MinariDataset("played/data")[0].actions == -0.25).ravel().tolist() == [0, 1, 0, 0, 0]


def test_a_recorder_refuses_slips_before_it_loses_anything():
    play(recorder := Recorder(Spot(), "out", frames_per_second=20), 5)
    Path("notes").mkdir()
    Path("notes/mine.txt").touch()
    for slip, message in [
        (lambda: recorder.step([0.0]), "Call reset first"),
        (lambda: (recorder.reset(), recorder.step([0.0, 1.0])), "is not in Box"),
        (lambda: Recorder(Robot(), "out"), "other spaces or settings"),
        (lambda: Recorder(Spot(), "out", frames_per_second=10), "other spaces or settings"),
        (lambda: Recorder(Spot(), "notes"), "no data set"),
        (lambda: Recorder(Spot(), "new", action_repeat=2), "Unknown setting"),
        (lambda: Recorder(Spot(), "new", frames_per_second=0), "above 0"),
        (lambda: read("out", live(Spot), rate=30), "--action-repeat 1 --real-time 20"),
    ]:
        with pytest.raises(InputError, match=message):
            slip()
    assert lengths("out") == [5]


def test_frames_that_were_stored_as_seen_are_not_read_in_another_way():
    env = live(Robot, vectors="joints[0:1]", image_size=24)
    write_steps(Path("out"), env, random_episode(env, []))
    assert read("out", live(Robot))[0][0][1].frame["wrist"].shape == (16, 16, 3)
    for settings, message in [
        ({"vectors": "joints[1:2]"}, "joints was recorded with another"),
        ({"image_range": "wrist=0:1"}, "wrist was recorded with another"),
        ({"image_size": 32}, "stored at 24 px"),
        ({"action_repeat": 3}, "Use --action-repeat 2"),
    ]:
        with pytest.raises(InputError, match=message):
            read("out", live(Robot, **settings))


def test_record_writes_the_policys_episodes_from_new_starts_and_never_overwrites(cli, cartpole_run):
    status, printed = cli("record", cartpole_run, "--episodes", 2, "--out", "out")
    assert status == 0 and "2 episodes" in printed
    setup = read_policy(cartpole_run / "policy.safetensors").config.environment
    with closing(make_env(setup.changed(state_critic=True), "evaluation")) as env:
        first, second = read("out", env)
        starts = [env.reset(0).state, first[0][1].state, second[0][1].state]
    assert len({start.tobytes() for start in starts}) == 3 and sum(step.frames for _, step in first) == 120
    policy = pixelrl.load(cartpole_run)
    assert np.allclose(
        [policy.act(step.frame) for _, step in first[:-1]], [action for action, _ in first[1:]], atol=1e-6
    )

    status, printed = cli("record", cartpole_run, "--out", "out")
    assert status == 2 and "never overwrites" in printed and lengths("out") == [30, 30]
    with (
        closing(make_env(setup.changed(camera=1), "evaluation")) as env,
        pytest.raises(InputError, match="sees lookatcart"),
    ):
        read("out", env)
