"""LeRobot's format, versions 2 and 3: a parquet table with a row for each frame, and a video for each camera."""

import io
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image

from pixelrl.core import Array
from pixelrl.demonstrations.data_set import DataSet, Facts, Row
from pixelrl.envs.gym.spaces import Space
from pixelrl.errors import InputError, shorten
from pixelrl.support.plugins import require_extra
from pixelrl.support.terminal import note

INFO = "meta/info.json"
REWARD, SUCCESS, DONE, TRUNCATED = OUTCOMES = ("next.reward", "next.success", "next.done", "next.truncated")


def _space(feature: dict[str, Any]) -> Space:
    shape = tuple(feature["shape"])
    if feature["dtype"] not in ("image", "video"):
        return spaces.Box(-np.inf, np.inf, shape)
    # The shape may be declared with its channels first, but a decoded picture has them last.
    return spaces.Box(0, 255, (*(shape[1:] if shape[0] < shape[-1] else shape[:2]), 3), np.uint8)


def _file(root: Path, info: dict[str, Any], episode: dict[str, Any], camera: str | None = None) -> Path:
    """An episode's table or video. Version 2 has files for each episode, and version 3 lists where each one lies."""
    number, prefix = episode["episode_index"], f"videos/{camera}" if camera else "data"
    return root / info["video_path" if camera else "data_path"].format(
        video_key=camera,
        episode_index=number,
        episode_chunk=number // info["chunks_size"],
        chunk_index=episode.get(f"{prefix}/chunk_index"),
        file_index=episode.get(f"{prefix}/file_index"),
    )


def _video_frames(path: Path, times: Array, frames_per_second: float) -> Iterator[Array]:
    import av

    half_a_frame = 0.5 / frames_per_second
    # With its format named, FFmpeg cannot take the file for a playlist and open what that lists.
    with path.open("rb") as file, av.open(file, "r", format="mp4") as video:
        video.seek(int(times[0] * av.time_base))
        frames = video.decode(video=0)
        for time in times:
            frame = next((frame for frame in frames if frame.time > time - half_a_frame), None)
            if frame is None or frame.time > time + half_a_frame:
                raise InputError(f"{path} has no frame at {time:.2f} s. Copy or download the data set again.")
            yield frame.to_ndarray(format="rgb24")


def _outcomes(table: Any) -> tuple[Array, bool]:
    """Each row's reward, and whether the episode ends in termination."""
    given = {name: np.ravel(table[name].to_pylist()) for name in OUTCOMES if name in table.column_names}
    if REWARD in given:
        return given[REWARD], bool(given.get(DONE, [False])[-1] and not given.get(TRUNCATED, [False])[-1])
    succeeded = SUCCESS not in given or bool(given[SUCCESS].any())
    return np.append(np.zeros(len(table) - 1), succeeded), succeeded


def _rows(root: Path, info: dict[str, Any], episode: dict[str, Any], names: list[str]) -> Iterator[Row]:
    from pyarrow import parquet

    features = info["features"]
    wanted = [name for name in (*names, *OUTCOMES) if name in features and features[name]["dtype"] != "video"]
    only_this = [("episode_index", "==", episode["episode_index"])]
    table = parquet.read_table(_file(root, info, episode), columns=["action", "timestamp", *wanted], filters=only_this)
    if len(table) != episode["length"]:
        raise ValueError(f"episode {episode['episode_index']} has {len(table)} of its {episode['length']} rows")

    def column(name: str) -> Iterator[Any]:
        if features[name]["dtype"] == "video":
            start = episode.get(f"videos/{name}/from_timestamp", 0)
            times = start + table["timestamp"].to_numpy().astype(float)
            return _video_frames(_file(root, info, episode, name), times, info["fps"])
        if features[name]["dtype"] == "image":
            return (np.asarray(Image.open(io.BytesIO(cell["bytes"].as_py())).convert("RGB")) for cell in table[name])
        return (np.array(cell.as_py()) for cell in table[name])

    observations = (dict(zip(names, values, strict=True)) for values in zip(*map(column, names), strict=True))
    rewards, terminated = _outcomes(table)
    yield Row(observation := next(observations))
    for count, (action, reward) in enumerate(zip(column("action"), rewards, strict=True), start=1):
        # Nothing was observed after the last action, which often earns the only reward. Its observation is repeated.
        observation = next(observations, observation)
        yield Row(observation, action, reward, terminated and count == len(table))


def open_lerobot(root: Path) -> DataSet:
    require_extra("data", "pyarrow", "av")
    from pyarrow import parquet

    info = json.loads((root / INFO).read_bytes())
    version, features = info["codebase_version"], info["features"]
    if not version.startswith(("v2.", "v3.")):
        raise InputError(f"It has LeRobot's format {shorten(version)}. Convert it to version 2 or 3 with LeRobot.")
    if not info["total_episodes"]:
        listed = []
    elif version.startswith("v2."):
        listed = [json.loads(line) for line in (root / "meta/episodes.jsonl").read_bytes().splitlines() if line]
    else:
        listed = parquet.read_table(root / "meta/episodes").to_pylist()
    if len(listed) != info["total_episodes"]:
        raise ValueError(f"it lists {len(listed)} of its {info['total_episodes']} episodes")
    if REWARD not in features:
        which = f"Each episode in which {SUCCESS} is true" if SUCCESS in features else "Every episode"
        note(
            f"{root} has no {REWARD}. {which} counts as a success, which earns 1 at its last step and ends there."
            f" If your environment pays otherwise, add a {REWARD} column."
        )

    def episodes(names: list[str]) -> Iterator[Iterator[Row]]:
        return map(partial(_rows, root, info, names=names), listed)

    observed = [name for name in features if name.startswith("observation.") and features[name]["dtype"] != "string"]
    facts = Facts(frames_per_second=info["fps"], state=[name for name in observed if name == "observation.state"])
    return DataSet({name: _space(features[name]) for name in observed}, _space(features["action"]), facts, episodes)
