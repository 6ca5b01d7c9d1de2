"""Minari's format, read and written through Minari's own library."""

import json
import os
import re
import shutil
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from gymnasium import spaces

from pixelrl.demonstrations.data_set import DataSet, Facts, Row
from pixelrl.envs.gym.spaces import Space, named_spaces
from pixelrl.errors import InputError, shorten
from pixelrl.imaging.reading import WHOLE, looked_up
from pixelrl.support.files import write_atomically
from pixelrl.support.plugins import require_extra
from pixelrl.support.terminal import note

METADATA = "metadata.json"
FIRST_WITH_JPEG = (0, 5, 3)
"""Earlier versions of Minari stored images raw, and did not say so."""


def _storage_class() -> Any:
    require_extra("data", "minari", "h5py", "pyarrow")
    from minari.dataset.minari_storage import MinariStorage

    return MinariStorage


def _is_old(metadata: dict[str, Any]) -> bool:
    version = tuple(map(int, re.findall(r"\d+", metadata.get("minari_version", ""))))
    return "jpeg_encoding" not in metadata and () < version < FIRST_WITH_JPEG


def _episode_numbers(folder: Path) -> set[int]:
    """In Arrow and Parquet each episode has a folder, which a user may delete to drop it."""
    return {int(name) for name in os.listdir(folder) if name.isdecimal()}


def _rows(storage: Any, number: int, names: list[str]) -> Iterator[Row]:
    try:
        (episode,) = storage.get_episodes([number])
    except ValueError as error:
        if type(error) is ValueError and storage.FORMAT != "hdf5" and _is_old(storage.metadata):
            raise InputError(
                f"Today's Minari cannot read the infos that version {storage.metadata['minari_version']} stored in"
                " Arrow. With that version, write the data set again as HDF5, or without its infos."
            ) from error
        raise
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
    if _is_old(metadata):  # Minari itself would take its images for JPEG
        storage = type(storage)(folder, storage.observation_space, storage.action_space, jpeg_encoding=False)

    def episodes(names: list[str], wanted: int) -> dict[int, Iterator[Row]]:
        listed = range(metadata["total_episodes"])
        numbers = list(listed) if storage.FORMAT == "hdf5" else sorted(_episode_numbers(folder))
        if len(numbers) < len(listed):
            missing = ", ".join(map(str, sorted(set(listed) - set(numbers))))
            note(f"{folder} has {len(numbers)} of its {len(listed)} episodes. It lacks the folders {shorten(missing)}.")
        return {number: _rows(storage, number, names) for number in numbers[: wanted or None]}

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
        self.sizes: dict[int, tuple[int, int]] = {}
        """Each episode's steps and bytes, so that its files are looked at only once."""
        self.metadata: dict[str, Any] = {}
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

    def _write_totals(self, numbers: set[int]) -> None:
        for number in numbers - self.sizes.keys():
            episode = self.folder / str(number)
            with suppress(FileNotFoundError):  # a folder that its user has emptied, or is deleting
                steps = json.loads((episode / METADATA).read_bytes())["total_steps"]
                self.sizes[number] = steps, sum(file.stat().st_size for file in episode.iterdir())
        steps, size = map(sum, zip((0, 0), *(self.sizes[n] for n in numbers & self.sizes.keys()), strict=True))
        self.metadata |= {"total_episodes": len(numbers), "total_steps": steps, "dataset_size": round(size / 1e6, 1)}
        write_atomically(self.folder / METADATA, json.dumps(self.metadata))

    def take(self, rows: list[Row]) -> None:
        """Add an episode, and empty `rows` the moment it is safe. After a failure, calling again never adds it twice.

        An episode that does not end in termination is marked as truncated.
        """
        from minari.data_collector import EpisodeBuffer

        if not (steps := rows[1:]):
            rows.clear()
            return
        columns = {name: np.stack([row.observation[name] for row in rows]) for name in self.observations}
        infos: dict[str, Any] = {}
        if self.facts.action_repeat > 1:
            infos["pixelrl_frames"] = [0, *(step.frames for step in steps)]
        if np.ndim(steps[0].reward):  # a team's members each have one, and Minari has room for their mean
            infos["pixelrl_rewards"] = np.array([np.zeros_like(steps[0].reward), *(step.reward for step in steps)])
        self.path.mkdir(parents=True, exist_ok=True)
        numbers = _episode_numbers(self.folder) if self.folder.exists() else set()
        # Minari needs the numbers to have no gaps, so a new episode takes the place of one that was deleted.
        number = min(set(range(len(numbers) + 1)) - numbers)
        self.sizes.pop(number, None)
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
            storage = self._storage_in(Path(scratch))
            if (held := self.storage_class.read_raw_metadata(scratch)) != self.metadata:  # another writer has been here
                self.metadata, self.sizes = held, {}
            storage.update_episodes([episode])
            if not numbers:  # an episode without the metadata would not be known for a data set
                self._write_totals(numbers)
            Path(scratch, str(number)).rename(self.folder / str(number))
            rows.clear()
            self._write_totals(numbers | {number})
