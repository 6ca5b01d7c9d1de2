"""Minari's format, read and written through Minari's own library."""

import json
import re
import shutil
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from gymnasium import spaces

from pixelrl.demonstrations.data_set import DataSet, Facts, Row
from pixelrl.envs.gym.spaces import Space, named_spaces
from pixelrl.errors import InputError
from pixelrl.imaging.reading import WHOLE, looked_up
from pixelrl.support.files import write_atomically
from pixelrl.support.plugins import require_extra

METADATA = "metadata.json"


def _storage_class() -> Any:
    require_extra("data", "minari", "h5py", "pyarrow")
    from minari.dataset.minari_storage import MinariStorage

    return MinariStorage


def _rows(storage: Any, number: int, names: list[str]) -> Iterator[Row]:
    (episode,) = storage.get_episodes([number])
    columns = {name: looked_up(episode["observations"], name) for name in names}
    actions, infos = episode["actions"], episode["infos"] or {}
    if isinstance(actions, tuple):  # a team's
        actions = np.hstack([member.reshape(len(member), -1) for member in actions])
    # Minari keeps an info for each observation, so the first one belongs to the reset.
    rewards = infos["pixelrl_rewards"][1:] if "pixelrl_rewards" in infos else episode["rewards"]
    frames = infos["pixelrl_frames"][1:].tolist() if "pixelrl_frames" in infos else [None] * len(actions)
    yield Row({name: column[0] for name, column in columns.items()})
    for index, outcome in enumerate(zip(actions, rewards, episode["terminations"], frames, strict=True), start=1):
        yield Row({name: column[index] for name, column in columns.items()}, *outcome)


def open_minari(folder: Path) -> DataSet:
    """`folder` holds metadata.json."""
    metadata = _storage_class().read_raw_metadata(folder)
    if not {"observation_space", "action_space"} <= metadata.keys():
        # To learn the spaces, Minari would import and run whatever the metadata names as its environment.
        raise InputError(
            "It does not declare its spaces, and pixelrl never runs the environment that a data set names."
            " If you trust it, write it again with minari.create_dataset_from_buffers."
        )
    storage = _storage_class().read(folder)

    def episodes(names: list[str]) -> Iterator[Iterator[Row]]:
        return (_rows(storage, number, names) for number in range(metadata["total_episodes"]))

    facts = Facts.model_validate(metadata.get("pixelrl", {}))
    return DataSet(named_spaces(storage.observation_space), storage.action_space, facts, episodes)


class MinariWriter:
    """Adds episodes to a data set, which it makes with the first. A kill at any time leaves the earlier ones whole."""

    def __init__(self, path: Path, observations: dict[str, Space], actions: Space, facts: Facts) -> None:
        self.storage_class = _storage_class()
        self.path = path.resolve()  # Minari cannot write to a relative path
        self.folder = self.path / "data"
        self.observations, self.actions, self.facts = observations, actions, facts
        self.is_one_array = list(observations) == [WHOLE]
        if (self.folder / METADATA).exists():
            held = open_minari(self.folder)
            if (held.observations, held.actions, held.facts) != (observations, actions, facts):
                raise InputError(f"{path} holds episodes with other spaces or settings. Choose another folder.")
        elif path.exists() and (not path.is_dir() or any(path.glob("[!.]*"))):
            raise InputError(f"{path} exists, and is no data set of pixelrl's. Choose another folder.")
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make {path}: {error.strerror}. Choose another folder.") from None

    def _storage_in(self, scratch: Path) -> Any:
        """A storage that has the data set's metadata, and none of its episodes."""
        from minari import __version__

        if (self.folder / METADATA).exists():
            shutil.copy(self.folder / METADATA, scratch)
            return self.storage_class.read(scratch)
        space = self.observations[WHOLE] if self.is_one_array else spaces.Dict(OrderedDict(self.observations))
        # Arrow gives each episode a folder. HDF5 has one file for all, which a kill can ruin.
        storage = self.storage_class.new(scratch, space, self.actions, data_format="arrow", jpeg_encoding=False)
        name = re.sub(r"[^\w-]", "_", self.path.name)
        identifier = name if re.search(r"-v\d+$", name) else f"{name}-v0"
        storage.update_metadata(
            {"dataset_id": identifier, "minari_version": __version__, "pixelrl": self.facts.model_dump()}
        )
        return storage

    def add(self, rows: Sequence[Row]) -> None:
        """An episode that does not end in termination is marked as truncated."""
        from minari.data_collector import EpisodeBuffer

        if not (steps := rows[1:]):
            return
        columns = {name: np.stack([row.observation[name] for row in rows]) for name in self.observations}
        infos: dict[str, Any] = {}
        if self.facts.action_repeat > 1:
            infos["pixelrl_frames"] = [0, *(step.frames for step in steps)]
        if np.ndim(steps[0].reward):  # a team's members each have one, and Minari has room for their mean
            infos["pixelrl_rewards"] = np.array([np.zeros_like(steps[0].reward), *(step.reward for step in steps)])
        number = len(list(self.folder.glob("[0-9]*")))
        episode = EpisodeBuffer(
            id=number,
            observations=columns[WHOLE] if self.is_one_array else columns,
            actions=list(np.array([step.action for step in steps], self.actions.dtype)),
            rewards=[float(np.mean(step.reward)) for step in steps],
            terminations=[step.terminated for step in steps],
            truncations=[False] * (len(steps) - 1) + [not steps[-1].terminated],
            infos=infos,
        )
        # Minari rewrites its metadata in place, so it works in a scratch folder and the results are moved in.
        with TemporaryDirectory(prefix=".writing-", dir=self.path) as scratch:
            self._storage_in(Path(scratch)).update_episodes([episode])
            self.folder.mkdir(exist_ok=True)
            Path(scratch, str(number)).rename(self.folder / str(number))
            lengths = [json.loads(file.read_bytes())["total_steps"] for file in self.folder.glob(f"*/{METADATA}")]
            megabytes = sum(file.stat().st_size for file in self.folder.rglob("*")) / 1e6
            totals = {"total_steps": sum(lengths), "dataset_size": round(megabytes, 1)}
            metadata = self.storage_class.read_raw_metadata(scratch) | totals
            write_atomically(self.folder / METADATA, json.dumps(metadata))
