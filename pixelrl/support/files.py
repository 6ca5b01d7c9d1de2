"""Writing a file safely, and reading and writing CSV."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path


def write_atomically(path: Path, data: bytes | str) -> None:
    """After a crash the file is the old one or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def read_rows(path: Path) -> list[dict[str, str]]:
    """Empty rows are left out, and so is a last one that a kill cut short."""
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    rows = list(csv.DictReader(io.StringIO(text.lstrip("\n"))))
    if rows and not text.endswith("\n") and None in rows[-1].values():
        rows.pop()
    return [row for row in rows if any(row.values())]
