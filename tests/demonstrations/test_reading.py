"""Data sets that Minari's and LeRobot's own tools wrote. fixtures/write_data_sets.py says what they hold."""

import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest
from data_sets import FIXTURES, copied, edit_column, edit_json, ends, live, observing, read
from fixtures.write_data_sets import LENGTHS, Counter, action_at
from gymnasium import spaces
from gymnasium.wrappers import TransformAction

from pixelrl import InputError
from pixelrl.demonstrations.reading import read_episodes

SETS = ["minari", "lerobot-2", "lerobot-3"]


@pytest.mark.parametrize("name", SETS)
def test_the_steps_are_those_of_the_live_environment(name):
    env = live(vectors="state[1:2]")
    episodes = read(FIXTURES / name, env, rate=10)
    assert [len(episode) - 1 for episode in episodes] == list(LENGTHS)
    env.simulator.env.episode = -1
    for episode in episodes:
        expected = [env.reset(0), *(env.step(action) for action, _ in episode[1:])]
        if name != "minari":  # LeRobot stores no observation after the last action
            expected[-1] = expected[-1]._replace(frame=expected[-2].frame, reward=2.0 if name == "lerobot-3" else 1.0)
        assert episode[0][0] is None
        for index, (action, _) in enumerate(episode[1:]):
            assert action.dtype == np.float32 and np.allclose(action, action_at(index) / 5 - 1)
        for (_, step), wanted in zip(episode, expected, strict=True):
            assert step[1:] == wanted[1:] and type(step.reward) is float
            assert list(step.frame.named) == list(wanted.frame.named)
            for part, array in wanted.frame.named.items():
                assert (step.frame[part].shape, step.frame[part].dtype) == (array.shape, array.dtype)
                # JPEG and video lose a few levels. The next step's picture differs by 40.
                assert np.abs(step.frame[part].astype(float) - array).max() <= (0 if part == "state" else 6)


@pytest.mark.parametrize("name", SETS)
def test_the_state_serves_a_critic_or_an_agent(name):
    for_critic = read(FIXTURES / name, live(state_critic=True))[1][3][1]
    for_agent = read(FIXTURES / name, live(obs="state", vectors=""))[1][3][1]
    assert for_critic.state.tolist() == for_agent.frame.tolist() == [1, 3] and for_agent.state is None


def test_a_video_serves_a_nested_camera_that_gives_floats_with_channels_first():
    env = observing(
        lambda seen: {"pixels": {"front": seen["front"].transpose(2, 0, 1) / 255}, "agent_pos": seen["state"]},
        pixels=spaces.Dict(front=spaces.Box(0, 1, (3, 48, 64))),
        agent_pos=spaces.Box(-9, 9, (2,)),
    )
    frame = read(FIXTURES / "lerobot-3", live(env, vectors="agent_pos"))[1][2][1].frame
    assert np.abs(frame["pixels/front"] - np.array([80, 100, 0])).max() <= 6 and frame["agent_pos"].tolist() == [1, 2]


def test_data_without_rewards_counts_as_successes_only_where_it_or_the_user_says_so(capsys):
    with pytest.raises(InputError, match="add --assume-success"):
        read(FIXTURES / "lerobot-2", assume_success=False)
    assert ends(read(FIXTURES / "lerobot-2")) == [(4, 1, True), (6, 1, True)]
    assert "Every episode counts as a success, which earns 1 at its last step" in capsys.readouterr().err
    edit_column(root := copied("lerobot-3"), "next.success", [False] * 9 + [True])
    edit_json(root / "meta/info.json", lambda info: info["features"].pop("next.reward"))
    assert ends(read(root, assume_success=False)) == [(3, 0, False), (6, 1, True)]


DENSE, IN_THE_LAST_ROW = {"next.reward": [0.5] * 10}, [False] * 9 + [True]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (DENSE, [(3, 0.5, False), (5, 0.5, False)]),
        (DENSE | {"next.success": IN_THE_LAST_ROW}, [(3, 0.5, False), (6, 0.5, True)]),
        (DENSE | {"next.success": [False] * 8 + [True] * 2}, [(3, 0.5, False), (5, 0.5, False)]),
        (DENSE | {"next.truncated": IN_THE_LAST_ROW}, [(4, 0.5, True), (5, 0.5, False)]),
        ({"next.reward": [0.0] * 9 + [1.0]}, [(3, 0, False), (6, 1, True)]),
        ({"next.truncated": IN_THE_LAST_ROW}, [(4, 2, True), (6, 2, False)]),
    ],
    ids=["done alone", "first success", "lasting success", "declared", "sparse reward", "only reward at the limit"],
)
def test_a_time_limit_is_no_termination_and_its_unobserved_step_is_left_out(columns, expected):
    root = copied("lerobot-3")  # its next.done is true in each episode's last row
    for name, values in columns.items():
        edit_column(root, name, values)
    assert ends(read(root)) == expected


@pytest.mark.parametrize("name", SETS)
def test_what_does_not_fit_is_refused(name):
    def acting(space):
        return live(TransformAction(Counter(), lambda action: action, space))

    side = observing(lambda seen: {"side": seen["wrist"]}, side=Counter().observation_space["wrist"])
    depth = observing(lambda seen: {"wrist": np.ones((32, 32))}, wrist=spaces.Box(0, 5, (32, 32)))
    longer = observing(lambda seen: {"state": np.zeros(3)}, state=spaces.Box(-1, 1, (3,)))
    for env, message in [
        (acting(spaces.Box(0, 10, (3,))), "actions have 2 numbers, and the environment's have 3"),
        (acting(spaces.Box(-1, 1, (2,))), "actions are from" if name == "minari" else "this agent cannot give"),
        (live(side, vectors=""), "The agent sees side, and the data has .*front.*wrist"),
        (live(depth, vectors=""), "another type or layout"),
        (live(longer, obs="state", vectors=""), "state has 2 numbers, and the environment's has 3"),
        (live(action_repeat=2), "action changes within the 2 frames.*Use --action-repeat 1"),
    ]:
        with pytest.raises(InputError, match=message):
            read(FIXTURES / name, env)


def test_another_rate_is_refused_before_any_episode_is_read():
    env = live()
    with pytest.raises(InputError, match=r"10 frames a second, and this run has 30.*--action-repeat 1 --real-time 10"):
        read_episodes(str(FIXTURES / "lerobot-3"), env.setup, env.spec, 30)


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("next.reward", [0.0] * 10, "All its rewards are 0"),
        ("next.reward", [np.nan] * 10, "reward is NaN"),
        ("action", [[np.nan, 1]] * 10, "cannot give"),
        ("observation.state", [[np.inf, 1]] * 10, "NaN or infinity"),
        ("timestamp", [5.0] * 10, "no frame at 5.00 s"),
        ("episode_index", [0] * 4 + [1] * 3 + [2] * 3, "episode 1 has 3 of its 6 rows"),
    ],
)
def test_bad_values_are_refused(column, values, message):
    edit_column(root := copied("lerobot-3"), column, values)
    with pytest.raises(InputError, match=message):
        read(root)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("minari", "*.hdf5"), ("minari", "*.json"), ("lerobot-2", "*.mp4"), ("lerobot-3", "*.parquet")],
)
def test_a_file_that_was_cut_short_is_refused(name, pattern):
    for file in copied(name).rglob(pattern):
        file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(InputError, match=r"damaged or incomplete|cut off"):
        read("copy")


def test_a_folder_without_episodes_is_refused():
    edit_json(copied("minari") / "data/metadata.json", lambda metadata: metadata.update(total_episodes=0))
    for path, message in {"nowhere": "no such folder", ".": "No episodes are there", "copy": "no episodes"}.items():
        with pytest.raises(InputError, match=message):
            read(path)


def test_the_environment_that_a_data_set_names_is_never_imported(monkeypatch):
    Path("named.py").write_text("open('imported', 'w').close()")
    monkeypatch.syspath_prepend(".")
    metadata = copied("minari") / "data/metadata.json"
    spec = json.dumps({"id": "Named-v0", "entry_point": "named:Env", "additional_wrappers": []})
    edit_json(metadata, lambda held: held.update(env_spec=spec))
    assert len(read("copy")) == 2
    edit_json(metadata, lambda held: held.pop("action_space"))
    with pytest.raises(InputError, match="does not declare its spaces"):
        read("copy")
    assert not Path("imported").exists()


@pytest.mark.parametrize("name", ["minari", "lerobot-3"])
def test_the_missing_extra_is_named(name, monkeypatch):
    env = live()
    monkeypatch.setattr(importlib.util, "find_spec", lambda module: None)
    with pytest.raises(InputError, match="'data' extra"):
        read(FIXTURES / name, env)
