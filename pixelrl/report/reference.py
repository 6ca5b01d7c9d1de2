"""Published scores from a CSV file, set beside a study's own."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pixelrl.errors import InputError, shorten
from pixelrl.report.contents import mean_and_deviation, plus_minus
from pixelrl.report.summary import Summary
from pixelrl.report.tables import Table
from pixelrl.settings.tasks import canonical_task

OTHER_NAMES = {"env_steps": "frames", "mean_return": "score", "std_return": "deviation", "test_mode": "shift"}
REQUIRED = {"method", "task", "score"}
NOT_STATED = "not stated"
MISSING = ("", "-", "na", "n/a", "nan", "null")
MULTIPLES = {"k": 1e3, "m": 1e6}


class Published(NamedTuple):
    method: str
    task: str
    shift: str
    score: float
    deviation: float | None
    frames: int | None
    seeds: int | None
    pixels: str
    source: str


def _column_name(cell: str) -> str:
    name = re.sub(r"[\s-]+", "_", cell.strip().lower())
    return OTHER_NAMES.get(name, name)


def _rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row below the header, and where it is. The header is the first line that has the required columns."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        lines = (list(map(_column_name, line)) for line in reader)
        if not (header := next((names for names in lines if REQUIRED.issubset(names)), None)):
            continue
        if twice := [name for name in header if name and header.count(name) > 1]:
            raise InputError(f"{path} has two columns for {twice[0]}. Keep one.")
        for line in reader:
            where, cells = f"{path}, line {reader.line_num}", [" ".join(cell.split()) for cell in line]
            if any(cells[len(header) :]):
                raise InputError(f"{where} has more cells than the header. Put a text with {delimiter!r} in quotes.")
            if any(cells) and list(map(_column_name, line)) != header:
                yield where, defaultdict(str, zip(header, cells, strict=False))
        return
    raise InputError(f"{path} needs a header with the columns method, task and score (or mean_return).")


def _number(row: dict[str, str], column: str, where: str) -> float | None:
    text = row[column].lower().replace("\N{MINUS SIGN}", "-")
    if text in MISSING:
        return None
    with suppress(ValueError):
        number = float(text[:-1]) * MULTIPLES[text[-1]] if text[-1] in MULTIPLES else float(text)
        if math.isfinite(number):
            return number
    raise InputError(
        f"{where}: the {column} is {shorten(row[column])}. Write one number without commas, such as 845.5 or 100k."
    )


def _count(row: dict[str, str], column: str, where: str) -> int | None:
    if re.fullmatch(r"\d{1,3}\.\d{3}", row[column]):
        raise InputError(f"{where}: the {column} {row[column]} could be thousands. Write it without the point.")
    number = _number(row, column, where)
    if number is not None and number < 0:
        raise InputError(f"{where}: the {column} cannot be {row[column]}. Correct it, or leave the cell empty.")
    return None if number is None else round(number)


def read_reference(path: Path) -> list[Published]:
    """A row without a score says nothing, and is left out."""
    published = []
    try:
        rows = list(_rows(path))
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file ({error}). Save it as one.") from None
    for where, row in rows:
        if (score := _number(row, "score", where)) is None:
            continue
        if not (row["method"] and row["task"]):
            raise InputError(f"{where} has a score, but no method or no task. Fill in both on every row.")
        with suppress(InputError):  # a paper may have tasks that pixelrl does not
            row["task"] = canonical_task(row["task"])
        method = f"{row['method']} ({row['benchmark']})" if row["benchmark"] else row["method"]
        numbers = _number(row, "deviation", where), _count(row, "frames", where), _count(row, "seeds", where)
        shift = row["shift"].lower() or "none"
        published.append(Published(method, row["task"], shift, score, *numbers, row["pixels"], row["source"]))
    return published


def _nearest(published: list[Published], budget: int) -> list[Published]:
    """For each method and its pixels, the scores at the frames that are nearest to the budget."""

    def distance(each: Published) -> float:
        return abs(math.log(each.frames / budget)) if each.frames else math.inf

    by_method = defaultdict(list)
    for each in published:
        by_method[each.method, each.pixels].append(each)
    return [each for rows in by_method.values() for each in rows if distance(each) == min(map(distance, rows))]


def reference_table(summary: Summary, path: Path) -> Table:
    published = read_reference(path)
    rows: list[list[object]] = []
    for task in summary.tasks:
        budget = max(run.budget for run in summary.runs if run.task == task)
        for shift in summary.shifts:
            name = shift.partition(" (")[0]  # without the backgrounds that it was scored on
            if not (theirs := [each for each in published if (each.task, each.shift) == (task, name)]):
                continue
            for arm in summary.arms:
                for scores in summary.scores(arm, [task], shift):
                    run = summary.cells[arm, task][0]
                    method = (f"{run.budget:,}", run.pixels, mean_and_deviation(scores), len(scores))
                    rows.append([task, shift, arm, *method, "this study"])
            for each in sorted(_nearest(theirs, budget), key=lambda each: -each.score):
                frames = NOT_STATED if each.frames is None else f"{each.frames:,}"
                measured = (frames, each.pixels or NOT_STATED, plus_minus(each.score, each.deviation))
                rows.append([task, name, each.method, *measured, each.seeds or "", each.source or path.name])
    if not rows:
        raise InputError(
            f"{path} has no score for a task and a shift that this study has scored."
            f" Its tasks must be spelt as here: {', '.join(summary.tasks)}."
        )
    columns = ["task", "shift", "method", "frames", "pixels", "score", "seeds", "source"]
    return Table("Published scores beside this study's", columns, rows, "pixels as listed", names=3)
