"""Published scores, from a table of means or from the learning curves that a paper's repository has."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pixelrl.errors import InputError
from pixelrl.report.spreadsheet import Sheet, read_sheet

COLUMNS = {
    "method": ("method", "arm", "algorithm", "algo", "agent"),
    "task": ("task", "environment", "env", "env_name"),
    "score": ("score", "mean_return", "return_mean", "episode_reward", "episode_return", "return", "reward"),
    "deviation": ("deviation", "std_return", "return_std", "std"),
    "frames": ("frames", "frame", "env_steps", "steps", "step"),
    "shift": ("shift", "test_mode"),
    "seed": ("seed", "run", "trial"),
    **{name: (name,) for name in ("seeds", "pixels", "source", "benchmark")},
}
"""The names that a file may give each. If it has several of them, the first counts."""
NUMBERS, COUNTS = ("score", "deviation", "frames", "seeds"), ("frames", "seeds")
UNSHIFTED = ("", "train", "clean")


class Published(NamedTuple):
    """A row of a file: one seed's score, or else a mean over seeds."""

    method: str
    task: str
    shift: str
    pixels: str
    source: str
    seed: str
    score: float
    deviation: float | None
    frames: int | None
    seeds: int | None
    where: str


def _columns(header: list[str]) -> dict[str, str]:
    """The file's name for each column that it has."""
    return {ours: theirs for ours, names in COLUMNS.items() for theirs in reversed(names) if theirs in header}


def _is_header(names: list[str]) -> bool:
    return "score" in (columns := _columns(names)) and len(columns) > 1


def _scores(path: Path, sheet: Sheet, source: str) -> Iterator[Published]:
    """A row without a score says nothing, and is left out."""
    columns = _columns(sheet.header)
    # A repository tends to have a file for each method, or a folder for each method with a file for each task.
    from_path = {"method": path.stem if "task" in columns else path.absolute().parent.name, "task": path.stem}
    numeric, counts = ([columns[name] for name in names if name in columns] for names in (NUMBERS, COUNTS))
    for row, numbers in zip(sheet.rows, sheet.numbers(numeric, counts), strict=True):
        score, deviation, frames, seeds = (numbers.get(columns.get(name, "")) for name in NUMBERS)
        if score is None:
            continue
        text = dict.fromkeys(COLUMNS, "") | from_path | {ours: row.cells[theirs] for ours, theirs in columns.items()}
        if not (text["method"] and text["task"]):
            raise InputError(f"{row.where} has a score, but no method or no task. Fill in both on every row.")
        method = f"{text['method']} ({text['benchmark']})" if text["benchmark"] else text["method"]
        shift = re.sub(r"[ -]+", "_", text["shift"].lower())
        yield Published(
            *(method, text["task"], "none" if shift in UNSHIFTED else shift, text["pixels"]),
            *(text["source"] or source, text["seed"], score, deviation),
            frames=None if frames is None else round(frames),
            seeds=None if seeds is None else round(seeds),
            where=row.where,
        )


def read_published(path: Path) -> tuple[list[Published], list[str]]:
    """The scores in a file, or in all the CSV files below a folder, and the names of the files that have none."""
    files = sorted(path.rglob("*.[cC][sS][vV]")) if path.is_dir() else [path]
    published: list[Published] = []
    without_scores = []
    for file in files:
        name = file.relative_to(path).as_posix() if path.is_dir() else file.name
        if sheet := read_sheet(file, _is_header):
            published += _scores(file, sheet, name)
        else:
            without_scores.append(name)
    if len(without_scores) == len(files):
        raise InputError(
            f"{path} has no table of scores. Give a CSV file that has a header with the columns method, task and score."
        )
    return published, without_scores
