"""The episodes that a run's last policy has been scored on: during training, and later by `pixelrl eval`."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from pixelrl.migrate.scores import migrated_episode, older_picture_name
from pixelrl.settings.files import FORMAT_VERSION
from pixelrl.settings.visual_shifts import GB_MODES, GB_VIDEOS, WITH_PICTURES
from pixelrl.storage.run_folder import EPISODE_COLUMNS, RunFolder
from pixelrl.support.files import csv_text, read_rows, write_atomically
from pixelrl.support.numbers import rounded

LATER = "later_episodes.csv"
LATER_COLUMNS = (*EPISODE_COLUMNS, "backgrounds", "render", "gb_data", "format_version")


class Scene(NamedTuple):
    shift: str
    backgrounds: str
    """Empty for procedural ones, and for a shift without any."""
    render: str = ""
    """Empty for the run's own."""
    gb_data: str = ""
    """Empty unless its colours or videos are DMControl-GB's own."""

    @property
    def pictures(self) -> str:
        """The folder that its backdrop comes from, if any."""
        videos = [os.path.join(self.gb_data, kind) for kind in GB_VIDEOS if self.gb_data and kind in self.shift]
        return videos[0] if videos else self.backgrounds

    def picture_in(self, folder: RunFolder) -> Path:
        """A frame of it, for reports."""
        if (older := folder / "shifts" / older_picture_name(*self)).exists():
            return older
        return folder / f"shifts/{hashlib.sha256(repr(tuple(self)).encode()).hexdigest()[:16]}.png"


def scene(shift: object, backgrounds: str, gb_data: str, render: str = "") -> Scene:
    """It names only the folders that this shift reads."""

    def if_read(folder: str, by: Sequence[str]) -> str:
        is_read = folder and any(kind in str(shift) for kind in by)
        return os.path.normpath(os.path.expanduser(folder)) if is_read else ""

    backgrounds = "" if if_read(gb_data, GB_VIDEOS) else if_read(backgrounds, WITH_PICTURES)
    return Scene(str(shift), backgrounds, render, if_read(gb_data, GB_MODES))


def _later(folder: RunFolder, own_backgrounds: str) -> dict[tuple[int, Scene, int], float]:
    """The returns of `pixelrl eval`, by the policy's frames, the scene and the episode's number."""
    returns = {}
    for stored in read_rows(folder / LATER):
        row = migrated_episode(stored, own_backgrounds)
        shown = scene(row["shift"], row["backgrounds"], row["gb_data"], row["render"])
        returns[int(row["frames"]), shown, int(row["episode"])] = float(row["return"])
    return returns


def remember(folder: RunFolder, frames: int, shown: Scene, returns: Sequence[float], own_backgrounds: str) -> None:
    """Keep the returns of a later evaluation. They stay out of eval.csv, whose last row is the run's score."""
    with FileLock(folder / ".later.lock"):
        episodes = _later(folder, own_backgrounds) | {(frames, shown, i): value for i, value in enumerate(returns)}
        rows = [
            (at, each.shift, i, rounded(value), each.backgrounds, each.render, each.gb_data, FORMAT_VERSION)
            for (at, each, i), value in episodes.items()
        ]
        write_atomically(folder / LATER, csv_text([LATER_COLUMNS, *rows]))


def last_returns(folder: RunFolder, own_backgrounds: str, own_gb_data: str) -> dict[Scene, list[float]]:
    """Each episode's return, at the run's last evaluation. Episode i is the same one whenever it was played."""
    summaries = folder.evaluations("eval.csv")
    if not summaries:
        return {}
    frames = int(summaries[-1]["frames"])
    # An evaluation ends with its unshifted row. A finished run may have been evaluated more than once.
    first = max((i + 1 for i, row in enumerate(summaries[:-1]) if row["shift"] == "none"), default=0)
    played = {
        (row["shift"], int(row["episode"])): float(row["return"])
        for row in folder.evaluations("eval_episodes.csv")
        if int(row["frames"]) == frames
    }
    episodes: defaultdict[Scene, dict[int, float]] = defaultdict(dict)
    for row in (summaries[-1], *summaries[first:]):
        shown = scene(row["shift"], own_backgrounds, own_gb_data)
        for i in range(int(row["episodes"])):
            episodes[shown][i] = played.get((row["shift"], i), float(row["return_mean"]))
    for (at, shown, i), value in _later(folder, own_backgrounds).items():
        if at == frames:
            episodes[shown].setdefault(i, value)
    return {shown: [each[i] for i in sorted(each)] for shown, each in episodes.items()}
