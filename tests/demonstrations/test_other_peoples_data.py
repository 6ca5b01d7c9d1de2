"""Data in other layouts, units and versions is read as it was meant, or refused."""

import io
import json
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from data_sets import FIXTURES, copied, edit_column, edit_json, ends, live, observing, read
from fixtures.write_data_sets import Counter
from gymnasium import spaces
from helpers import TINY
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from PIL import Image
from pyarrow import parquet

import pixelrl
from pixelrl import InputError

FRONT, WRIST = "observation.images.front", "observation.images.wrist"
RGB = spaces.Box(0, 255, (32, 32, 3), np.uint8)
MILLIMETRES, METRES = spaces.Box(0, 2000, (32, 32, 1), np.uint16), spaces.Box(0, 2, (32, 32))


def seeing(vectors="", **named):
    """An environment with these spaces, of which only the declarations matter."""
    space = spaces.Dict(named)
    return live(observing(lambda _: space.sample(), **named), vectors=vectors)


def declare(root, name, **feature):
    edit_json(root / "meta/info.json", lambda info: info["features"][name].update(feature))


def with_a_depth_video(code, pixel_format="gray12le", **info):
    root = copied("lerobot-3")
    with av.open(next(root.rglob("*.mp4")), "w") as video:
        stream = video.add_stream("libx265", 10, options={"x265-params": "lossless=1:log-level=none"})
        stream.width, stream.height, stream.pix_fmt = 72, 48, pixel_format
        for _ in range(10):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 72), code, np.uint16), "gray12le")))
        video.mux(stream.encode())
    declare(root, FRONT, shape=[48, 72, 1], info={"is_depth_map": True} | info)
    return root


def levels(episodes):
    return {level for episode in episodes for _, step in episode for level in np.unique(step.frame).tolist()}


@pytest.mark.parametrize(
    ("code", "info", "space"),
    [
        (1076, {"depth_unit": "mm"}, MILLIMETRES),
        (1076, {}, MILLIMETRES),
        (1076, {"depth_unit": "m"}, METRES),
        (1024, {"video.use_log": False, "video.depth_min": 0.5, "video.depth_max": 4.5}, MILLIMETRES),
    ],
)
def test_a_depth_video_gives_distances(code, info, space):
    """The codes are what LeRobot's quantize_depth makes of 1.5 m, which is three quarters of the range."""
    assert levels(read(with_a_depth_video(code, **info), seeing(front=space))) == {191}


def test_depth_images_in_the_table_give_distances():
    Image.fromarray(np.full((32, 32), 1500, np.uint16)).save(tiff := io.BytesIO(), "TIFF")
    edit_column(root := copied("lerobot-3"), WRIST, [{"bytes": tiff.getvalue(), "path": ""}] * 10)
    with pytest.raises(InputError, match="give is_depth_map and depth_unit"):
        read(root, seeing(wrist=RGB))
    declare(root, WRIST, shape=[32, 32, 1], info={"is_depth_map": True, "depth_unit": "mm"})
    assert levels(read(root, seeing(wrist=MILLIMETRES))) == {191}


def test_depth_and_pictures_never_stand_for_each_other():
    root, grey = with_a_depth_video(1076), spaces.Box(0, 255, (32, 32, 1), np.uint8)
    for path, space in [(root, RGB), (root, grey), (root, METRES)] + [
        (FIXTURES / "lerobot-3", space) for space in (MILLIMETRES, grey)
    ]:
        with pytest.raises(InputError, match="another type or layout"):
            read(path, seeing(front=space))
    with pytest.raises(InputError, match=r"holds 150., where the environment's is from 0 to 300.*other units"):
        read(root, seeing(front=spaces.Box(0, 300, (32, 32), np.uint16)))
    shutil.rmtree(root)
    with pytest.raises(InputError, match="depth video of 8 bits"):
        read(with_a_depth_video(1076, "gray"), seeing(front=MILLIMETRES))


@pytest.mark.parametrize("settings", [{"vectors": "agent_pos"}, {"state_critic": True}, {"obs": "state"}])
def test_joints_in_degrees_are_refused_where_the_environment_has_radians(settings):
    joints = spaces.Box(-3.2, 3.2, (2,))
    arm = observing(lambda seen: {"wrist": seen["wrist"], "agent_pos": seen["state"]}, wrist=RGB, agent_pos=joints)
    env, root = live(arm, **{"vectors": ""} | settings), copied("lerobot-3")
    edit_column(root, "observation.state", [[0.1, 3.4]] * 10)
    assert len(read(root, env)) == 2
    edit_column(root, "observation.state", [[0.1, 3.4]] * 9 + [[0.1, -45.0]])
    with pytest.raises(InputError, match=r"episode 1 of copy.*holds -45, where .* from -3.2 to 3.2.*other units"):
        read(root, env)


def minari_data(space, observations, data_format="hdf5", episodes=1):
    """With raw images."""
    storage = MinariStorage.new(
        Path("data").absolute(), space, Counter().action_space, data_format=data_format, jpeg_encoding=False
    )
    ending = {"terminations": [True], "truncations": [False], "actions": np.float32([[1, 1]])}
    storage.update_episodes(
        EpisodeBuffer(observations=observations, rewards=[float(number == episodes - 1)], **ending)
        for number in range(episodes)
    )
    return "data"


def test_a_vectors_declared_bounds_and_size_are_held_against_the_environments():
    radians, strayed = spaces.Box(-3.2, 3.2, (2,)), np.float32([[0, 0], [0, 99]])
    data = minari_data(spaces.Dict(a=RGB, joints=radians), {"a": np.zeros((2, 32, 32, 3), "u1"), "joints": strayed})
    assert len(read(data, seeing("joints", a=RGB, joints=radians))) == 1, "equal bounds mean equal units"
    with pytest.raises(InputError, match=r"declared from -3.2 to 3.2, where .* from -180 to 180"):
        read(data, seeing("joints", a=RGB, joints=spaces.Box(-180, 180, (2,))))
    with pytest.raises(InputError, match="joints has 2 numbers, and the environment's joints has 3"):
        read(data, seeing("joints[0:2]", a=RGB, joints=spaces.Box(-3.2, 3.2, (3,))))


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minaris_raw_images_from_before_it_had_jpeg_are_read(data_format):
    data = minari_data(RGB, np.full((2, 32, 32, 3), 90, np.uint8), data_format)
    edit_json(Path("data/metadata.json"), lambda held: (held.pop("jpeg_encoding"), held.update(minari_version="0.5.1")))
    assert levels(read(data, seeing(front=RGB))) == {90}


def test_minaris_jpeg_from_before_it_declared_that_is_read():
    metadata = copied("minari") / "data/metadata.json"
    edit_json(metadata, lambda held: (held.pop("jpeg_encoding"), held.update(minari_version="0.5.3")))
    assert len(read("copy")) == 2


def test_a_camera_is_never_taken_for_another_with_the_same_last_word():
    def cameras(*names):
        return {name: spaces.Dict(rgb=RGB) for name in names}

    def picture(level):
        return np.full((2, 32, 32, 3), level, np.uint8)

    stored = {"pixels": {"front": {"rgb": picture(10)}, "side": {"rgb": picture(20)}}}
    data = minari_data(spaces.Dict(pixels=spaces.Dict(cameras("front", "side"))), stored)
    frame = read(data, seeing(**cameras("side", "front")))[0][0][1].frame
    assert (frame["front/rgb"] == 10).all() and (frame["side/rgb"] == 20).all()
    shutil.rmtree(data)
    data = minari_data(spaces.Dict(cameras("front")), {"front": {"rgb": picture(10)}})
    with pytest.raises(InputError, match="The agent sees wrist/rgb, and the data has front/rgb"):
        read(data, seeing(**cameras("wrist")))


def test_the_columns_may_be_named_as_for_openpi():
    root, names = copied("lerobot-3"), {WRIST: "image", "observation.state": "state", "action": "actions"}
    (file,) = root.glob("data/*/*.parquet")
    parquet.write_table(parquet.read_table(file).rename_columns(names), file)
    info = json.loads((root / "meta/info.json").read_text())
    info["features"] = {names.get(name, name): feature for name, feature in info["features"].items() if name != FRONT}
    (root / "meta/info.json").write_text(json.dumps(info))
    action, step = read(root, seeing("agent_pos", pixels=RGB, agent_pos=spaces.Box(-9, 9, (2,))))[1][2]
    assert step.frame["pixels"][0, 0].tolist() == [0, 100, 80] and step.frame["agent_pos"].tolist() == [1, 2]
    assert action == pytest.approx([-0.8, 0.8])
    edit_json(root / "meta/info.json", lambda info: info["features"].pop("actions"))
    with pytest.raises(InputError, match="no column named action"):
        read(root)


def test_a_recording_that_was_cut_off_serves_up_to_there():
    root = copied("lerobot-3")
    (listed,) = root.glob("meta/episodes/*/*.parquet")
    listed.with_name("file-001.parquet").write_bytes(listed.read_bytes()[:-40])  # LeRobot writes the footer last
    edit_json(root / "meta/info.json", lambda info: info.update(total_episodes=5))
    with pytest.raises(InputError, match=r"lists 2 of its 5.*cut off before.*add --demonstration-episodes 2"):
        read(root)
    assert ends(read(root, wanted=2)) == [(4, 2, True), (6, 2, True)]
    shutil.rmtree(root / "meta/episodes")
    with pytest.raises(InputError, match=r"lists 0 of its 5.*recorded again\.$"):
        read(root)


def test_a_missing_video_is_named_if_the_agent_sees_its_camera():
    (video,) = copied("lerobot-2").rglob("episode_000001.mp4")
    video.unlink()
    with pytest.raises(InputError, match=f"{video} is missing.*--demonstration-episodes 1"):
        read("copy")
    assert len(read("copy", live(images="wrist"))) == 2


def test_the_episodes_in_use_must_hold_a_reward():
    data = minari_data(RGB, np.zeros((2, 32, 32, 3), np.uint8), episodes=3)
    env = observing(lambda _: {"wrist": RGB.sample()}, wrist=RGB)
    with pytest.raises(InputError, match="All rewards in its first 2 episodes are 0"):
        pixelrl.train(env, demonstrations=data, demonstration_episodes=2, frames=20, **TINY)


def test_a_run_learns_from_data_without_rewards_only_when_told_to(capsys):
    env = observing(lambda _: {"wrist": RGB.sample()}, wrist=RGB)
    short = TINY | {"demonstrations": str(FIXTURES / "lerobot-2"), "frames": 20}
    with pytest.raises(InputError, match="add --assume-success"):
        pixelrl.train(env, **short)
    pixelrl.train(env, assume_success=True, **short)
    assert "Learning from 2 demonstrations, of 10 steps" in capsys.readouterr().err
