"""What a person sees while pixelrl works. Users' text is never read as markup."""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TextIO, cast

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Table

LONGEST_FITTED_TABLE = 200  # fitting a row to the terminal takes a millisecond
READER_HAS_GONE = (errno.EPIPE, errno.EIO)


class Unfailing:
    """A stream whose reader may go away, as `head` or a closed terminal does, without stopping the work."""

    def __init__(self, stream: Callable[[], TextIO]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream(), name)

    def write(self, text: str) -> int:
        try:
            self._stream().write(text)
            self._stream().flush()
        except OSError as error:
            if error.errno not in READER_HAS_GONE:
                raise
            with open(os.devnull, "wb") as nowhere:  # also for what Python flushes as it exits
                os.dup2(nowhere.fileno(), self._stream().fileno())
        return len(text)


messages = Console(
    file=cast(TextIO, Unfailing(lambda: sys.stderr)), markup=False, highlight=False, emoji=False, soft_wrap=True
)


def note(text: str) -> None:
    messages.print(text)


def progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("left"),
        TimeRemainingColumn(),
        console=messages,
        refresh_per_second=2,
        speed_estimate_period=600,  # runs pause to evaluate
        transient=True,
        disable=not messages.is_terminal,
    )


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    texts = [list(map(str, row)) for row in rows]
    if len(texts) > LONGEST_FITTED_TABLE:
        widths = [max(map(len, column)) for column in zip(columns, *texts, strict=True)]
        print("\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in (columns, *texts)))
        return
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in texts:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 200
    console.print(table)
