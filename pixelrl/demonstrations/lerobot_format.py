"""LeRobot's format, versions 2 and 3: a parquet table with a row for each frame, and a video for each camera."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from pixelrl.core import Array
from pixelrl.demonstrations.data_set import DataSet, Facts, Row
from pixelrl.demonstrations.lerobot_pictures import Feature, picture_space, table_pictures, video_pictures
from pixelrl.envs.gym.spaces import Space
from pixelrl.errors import InputError, shorten
from pixelrl.support.plugins import require_extra
from pixelrl.support.terminal import note

INFO = "meta/info.json"
REWARD, SUCCESS, DONE, TRUNCATED = OUTCOMES = ("next.reward", "next.success", "next.done", "next.truncated")
# LeRobot's own tools write the first name of each. Data that was converted for openpi, such as LIBERO's, has the next.
ACTION_NAMES, STATE_NAMES = ("action", "actions"), ("observation.state", "state", "agent_pos")
BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index")
READABLE_TYPES = ("image", "video", "float", "int", "uint", "bool")

Listed = dict[str, Any]
"""An episode's entry in the list of episodes."""


def _space(feature: Feature) -> Space:
    if feature["dtype"] in ("image", "video"):
        return picture_space(feature)
    return spaces.Box(-np.inf, np.inf, tuple(feature["shape"]))


def _outcomes(table: Any) -> tuple[Array, bool]:
    """Each row's reward, and whether the episode is known to end in termination."""
    given = {name: np.ravel(table[name].to_pylist()) for name in OUTCOMES if name in table.column_names}
    if REWARD not in given:
        succeeded = SUCCESS not in given or bool(given[SUCCESS].any())
        return np.append(np.zeros(len(table) - 1), succeeded), succeeded
    if TRUNCATED in given and DONE in given:
        return given[REWARD], bool(given[DONE][-1] and not given[TRUNCATED][-1])
    # LeRobot's recorders set `next.done` at a time limit too. Only an end at the first success is sure to be none.
    goes_on = not given.get(DONE, [True])[-1] or given.get(TRUNCATED, [False])[-1]
    return given[REWARD], not goes_on and _only_at_the_end(given.get(SUCCESS, given[REWARD] > 0))


def _only_at_the_end(values: Array) -> bool:
    return bool(values[-1] and not values[:-1].any())


class Folder:
    def __init__(self, root: Path) -> None:
        self.root, self.info = root, json.loads((root / INFO).read_bytes())
        self.features: dict[str, Feature] = self.info["features"]
        if not (version := self.info["codebase_version"]).startswith(("v2.", "v3.")):
            raise InputError(f"It has LeRobot's format {shorten(version)}. Convert it to version 2 or 3 with LeRobot.")
        self.is_version_2 = version.startswith("v2.")
        self.action = next((name for name in ACTION_NAMES if name in self.features), "")
        if not self.action:
            raise InputError(f"It has no column named action, but {', '.join(self.features)}. Join its actions in one.")

    def observed(self) -> list[str]:
        readable = [name for name, feature in self.features.items() if feature["dtype"].startswith(READABLE_TYPES)]
        return [name for name in readable if name.startswith("observation.")] or [
            name for name in readable if name not in (self.action, *OUTCOMES, *BOOKKEEPING)
        ]

    def _file(self, episode: Listed, camera: str | None) -> Path | None:
        """An episode's table or video. Version 2 has files for each episode, and version 3 lists where each lies."""
        number, prefix = episode["episode_index"], f"videos/{camera}" if camera else "data"
        place = {name: episode.get(f"{prefix}/{name}") for name in ("chunk_index", "file_index")}
        if not self.is_version_2 and None in place.values():
            return None
        pattern: str = self.info["video_path" if camera else "data_path"]
        chunk = number // self.info["chunks_size"]
        return self.root / pattern.format(video_key=camera, episode_index=number, episode_chunk=chunk, **place)

    def _listed(self) -> Iterator[Listed]:
        """The episodes, up to where their list breaks off."""
        from pyarrow import parquet

        with suppress(FileNotFoundError, ValueError):
            if self.is_version_2:
                yield from map(json.loads, filter(None, (self.root / "meta/episodes.jsonl").read_bytes().splitlines()))
            else:
                for file in sorted(self.root.glob("meta/episodes/*/*.parquet")):
                    yield from parquet.read_table(file).to_pylist()

    def _whole_episodes(self, cameras: list[str], count: int) -> Iterator[tuple[Listed, dict[str | None, Path]]]:
        """The first `count`, each with its files: the table under None, and a video under each camera's name."""
        from pyarrow import parquet

        listed, read_footer = self._listed(), cache(parquet.read_metadata)

        def cut_off(whole: int, problem: str) -> InputError:
            use_those = f" To use the {whole} episodes before that, add --demonstration-episodes {whole}."
            return InputError(
                f"{problem}. If the data set is a copy, copy or download it again. Otherwise its recording was cut off"
                f" before LeRobot finalised it, and the rest must be recorded again.{use_those if whole else ''}"
            )

        for whole in range(count):
            if (episode := next(listed, None)) is None:
                raise cut_off(whole, f"It lists {whole} of its {self.info['total_episodes']} episodes")
            files = {}
            for camera in (None, *cameras):
                if not (file := self._file(episode, camera)) or not file.is_file():
                    raise cut_off(whole, f"{file or f'The file for {camera or self.action}'} is missing")
                files[camera] = file
            try:
                read_footer(files[None])
            except ValueError:
                raise cut_off(whole, f"{files[None]} is unfinished") from None
            yield episode, files

    def _rows(self, episode: Listed, files: dict[str | None, Path], names: list[str]) -> Iterator[Row]:
        from pyarrow import parquet

        in_table = [name for name in (self.action, *names, *OUTCOMES) if name in self.features and name not in files]
        only_this = [("episode_index", "==", episode["episode_index"])]
        table = parquet.read_table(files[None], columns=["timestamp", *in_table], filters=only_this)
        if len(table) != episode["length"]:
            raise ValueError(f"episode {episode['episode_index']} has {len(table)} of its {episode['length']} rows")

        def column(name: str) -> Iterator[Any]:
            if name in files:
                times = episode.get(f"videos/{name}/from_timestamp", 0) + table["timestamp"].to_numpy().astype(float)
                return video_pictures(files[name], self.features[name], times, self.info["fps"])
            if self.features[name]["dtype"] == "image":
                return table_pictures(table[name], name, self.features[name])
            return (np.array(cell.as_py()) for cell in table[name])

        observations = (dict(zip(names, values, strict=True)) for values in zip(*map(column, names), strict=True))
        (*actions, last_action), (rewards, terminated) = column(self.action), _outcomes(table)
        yield Row(observation := next(observations))
        for action, reward, observation in zip(actions, rewards[:-1], observations, strict=True):
            yield Row(observation, action, reward)
        # Nothing was observed after the last action, so it is left out. After a termination nothing need be, and an
        # episode's only reward must not be lost: for those the observation before it stands in.
        if terminated or _only_at_the_end(rewards):
            yield Row(observation, last_action, rewards[-1], terminated)

    def episodes(self, names: list[str], wanted: int) -> dict[int, Iterator[Row]]:
        total, cameras = self.info["total_episodes"], [n for n in names if self.features[n]["dtype"] == "video"]
        return {
            episode["episode_index"]: self._rows(episode, files, names)
            for episode, files in self._whole_episodes(cameras, min(wanted or total, total))
        }


def _settle_outcomes(folder: Folder, assume_success: bool) -> None:
    """Says how the episodes are taken to end and to be paid, wherever the data leaves that open."""
    root, features = folder.root, folder.features
    if REWARD in features:
        if not {DONE, TRUNCATED} <= features.keys():
            note(
                f"{root} does not tell a termination from a time limit, so only an episode that ends at its first"
                f" success counts as terminated. To mark others, give it both {DONE} and {TRUNCATED}."
            )
    elif SUCCESS in features or assume_success:
        which = f"Each episode in which {SUCCESS} is true" if SUCCESS in features else "Every episode"
        note(
            f"{root} has no {REWARD}. {which} counts as a success, which earns 1 at its last step and ends there."
            f" If your environment pays otherwise, add a {REWARD} column."
        )
    else:
        raise InputError(
            f"It has neither {REWARD} nor {SUCCESS}. If every episode is a success, and your environment pays 1 for"
            f" that and nothing else, add --assume-success. Otherwise add a {REWARD} column."
        )


def open_lerobot(root: Path, assume_success: bool) -> DataSet:
    require_extra("data", "pyarrow", "av")
    folder = Folder(root)
    _settle_outcomes(folder, assume_success)
    observations = {name: _space(folder.features[name]) for name in folder.observed()}
    state = [name for name in STATE_NAMES if name in observations][:1]
    facts = Facts(frames_per_second=folder.info["fps"], state=state)
    return DataSet(observations, _space(folder.features[folder.action]), facts, folder.episodes)
