"""Reading a CSV file as a spreadsheet in any country saves it."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from pixelrl.errors import InputError, shorten

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MISSING = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "none", "null")
MULTIPLES = {"": 1, "k": 1e3, "m": 1e6}
THOUSANDS_MARKS = {".": ", '\N{RIGHT SINGLE QUOTATION MARK}", ",": ". '\N{RIGHT SINGLE QUOTATION MARK}"}
"""For each decimal mark."""
NUMBER = {
    mark: re.compile(
        rf"(?P<digits>[-+]?(?=\{mark}?\d)(?:[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|\d*)(?:\{mark}\d*)?(?:e[-+]?\d+)?)"
        r" ?(?P<multiple>[km]?)"
    )
    for mark, thousands in THOUSANDS_MARKS.items()
}


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    readings = {}
    for mark, pattern in NUMBER.items():
        if match := pattern.fullmatch(cell.lower().replace("\N{MINUS SIGN}", "-")):
            digits = match["digits"].translate(str.maketrans(mark, ".", THOUSANDS_MARKS[mark]))
            if math.isfinite(value := float(digits) * MULTIPLES[match["multiple"]]):
                readings[mark] = value
    return readings


class Row(NamedTuple):
    where: str
    cells: dict[str, str]
    """By the column's name, in lower case and with underscores."""


class Sheet(NamedTuple):
    header: list[str]
    rows: list[Row]
    delimiter: str

    def numbers(self, columns: Collection[str], counts: Collection[str]) -> list[dict[str, float]]:
        """Each row's numbers in those columns, without the missing ones. `counts` are the columns of whole numbers.

        1.234 and 1,234 can be read in two ways. The file's other numbers say which, such as 0.5 or 759,5.
        """
        cells = [
            (index, column, _readings(row.cells[column]))
            for index, row in enumerate(self.rows)
            for column in columns
            if row.cells[column].lower() not in MISSING
        ]
        marks = [mark for _, _, readings in cells if len(readings) == 1 for mark in readings]
        known_mark = max(dict.fromkeys(marks), key=marks.count, default=None)
        numbers: list[dict[str, float]] = [{} for _ in self.rows]
        for index, column, readings in cells:
            cell, is_count = self.rows[index].cells[column], column in counts
            found = f"{self.rows[index].where}: the {column} is {shorten(cell)}"
            if not readings:
                raise InputError(f"{found}. Write one number, such as 845.5 or 100k.")
            if known_mark and known_mark not in readings:
                raise InputError(f"{found}, but other numbers have the decimal mark {known_mark!r}. Keep to one.")
            if len(set(readings.values())) > 1:
                # Commas between the cells go with a decimal point. A count has no decimals, so there it is a slip.
                mark = known_mark or ("." if self.delimiter == "," and (is_count or "." in cell) else None)
                if not mark or (is_count and mark in cell):
                    raise InputError(f"{found}, which could be thousands or not. Write it like 1234, or like 1.2340.")
            numbers[index][column] = value = readings[known_mark or "."]
            if is_count and (value < 0 or not math.isclose(value, round(value))):
                raise InputError(f"{found}, and should be a whole number from 0 up. Correct it, or leave it empty.")
        return numbers


def _column_names(line: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in line]


def _sheet(path: Path, text: str, delimiter: str, is_header: Callable[[list[str]], bool]) -> Sheet | None:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    if not (header := next(filter(is_header, map(_column_names, reader)), None)):
        return None
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has two columns for {twice[0]}. Keep one.")
    rows = []
    for line in reader:
        where, cells = f"{path}, line {reader.line_num}", [" ".join(cell.split()) for cell in line]
        if any(cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header. Put a text with {delimiter!r} in quotes.")
        if any(cells) and _column_names(line) != header:
            rows.append(Row(where, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))))
    return Sheet(header, rows, delimiter)


def read_sheet(path: Path, is_header: Callable[[list[str]], bool]) -> Sheet | None:
    """The rows below the first line that is a header. None if no line is."""
    try:
        text = str(from_bytes(path.read_bytes(), cp_isolation=ENCODINGS).best() or "")
        return next(filter(None, (_sheet(path, text, delimiter, is_header) for delimiter in ",;\t|")), None)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file ({error}). Save it as one.") from None
