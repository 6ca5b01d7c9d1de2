"""The episodes that a run's last policy has been scored on: during training, and later by `pixelrl eval`."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from pixelrl.migrate.studies import migrated_episode
from pixelrl.settings.visual_shifts import WITH_PICTURES
from pixelrl.storage.run_folder import EPISODE_COLUMNS, RunFolder
from pixelrl.support.files import csv_text, read_rows, write_atomically
from pixelrl.support.numbers import rounded

LATER = "later_episodes.csv"
LATER_COLUMNS = (*EPISODE_COLUMNS, "backgrounds", "render")


class Scene(NamedTuple):
    shift: str
    backgrounds: str
    """Empty for procedural ones, and for a shift without any."""
    render: str = ""
    """Empty for the run's own."""

    def picture_in(self, folder: RunFolder) -> Path:
        """A frame of it, for reports."""
        return folder / f"shifts/{hashlib.sha256(repr(tuple(self)).encode()).hexdigest()[:12]}.png"


def scene(shift: object, backgrounds: str, render: str = "") -> Scene:
    shown = backgrounds and any(kind in str(shift) for kind in WITH_PICTURES)
    return Scene(str(shift), os.path.normpath(os.path.expanduser(backgrounds)) if shown else "", render)


def _later(folder: RunFolder, own_backgrounds: str) -> dict[tuple[int, Scene, int], float]:
    """The returns of `pixelrl eval`, by the policy's frames, the scene and the episode's number."""
    returns = {}
    for stored in read_rows(folder / LATER):
        row = migrated_episode(stored, own_backgrounds)
        shown = scene(row["shift"], row["backgrounds"], row["render"])
        returns[int(row["frames"]), shown, int(row["episode"])] = float(row["return"])
    return returns


def remember(folder: RunFolder, frames: int, shown: Scene, returns: Sequence[float], own_backgrounds: str) -> None:
    """Keep the returns of a later evaluation. They stay out of eval.csv, whose last row is the run's score."""
    with FileLock(folder / ".later.lock"):
        episodes = _later(folder, own_backgrounds) | {(frames, shown, i): value for i, value in enumerate(returns)}
        rows = [
            (at, each.shift, i, rounded(value), each.backgrounds, each.render)
            for (at, each, i), value in episodes.items()
        ]
        write_atomically(folder / LATER, csv_text([LATER_COLUMNS, *rows]))


def last_returns(folder: RunFolder, own_backgrounds: str) -> dict[Scene, list[float]]:
    """Each episode's return, at the run's last evaluation. Episode i is the same one whenever it was played."""
    summaries = read_rows(folder / "eval.csv")
    if not summaries:
        return {}
    frames = int(summaries[-1]["frames"])
    # An evaluation ends with its unshifted row. A finished run may have been evaluated more than once.
    first = max((i + 1 for i, row in enumerate(summaries[:-1]) if row["shift"] == "none"), default=0)
    played = {
        (row["shift"], int(row["episode"])): float(row["return"])
        for row in read_rows(folder / "eval_episodes.csv")
        if int(row["frames"]) == frames
    }
    episodes: defaultdict[Scene, dict[int, float]] = defaultdict(dict)
    for row in (summaries[-1], *summaries[first:]):
        for i in range(int(row["episodes"])):
            episodes[scene(row["shift"], own_backgrounds)][i] = played.get((row["shift"], i), float(row["return_mean"]))
    for (at, shown, i), value in _later(folder, own_backgrounds).items():
        if at == frames:
            episodes[shown].setdefault(i, value)
    return {shown: [each[i] for i in sorted(each)] for shown, each in episodes.items()}
