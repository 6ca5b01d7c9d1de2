"""What the commands declare their flags with."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

from pixelrl.errors import InputError
from pixelrl.settings.agents import FIELDS
from pixelrl.settings.conversion import flag
from pixelrl.settings.fields import read_count

WHAT_IS_SEEN = (
    "task",
    "env_args",
    "preset",
    "images",
    "image_range",
    "image_size",
    "render_size",
    "render",
    "camera",
    "fovea",
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def add_settings(self, names: Iterable[str]) -> None:
        """They stay text, and are converted where a file's values are."""
        for name in names:
            field = FIELDS[name]
            self.add_argument(
                flag(name),
                dest=f"setting_{name}",
                default=argparse.SUPPRESS,
                help=field.description,
                metavar="true|false" if field.annotation is bool else name.rpartition("_")[2].upper(),
                **({"nargs": "?", "const": "true"} if field.annotation is bool else {}),  # type: ignore[arg-type]
            )

    def add_allow_imports(self) -> None:
        self.add_argument("--allow-imports", action="store_true", help="Import the modules that the run names.")


def positive(text: str) -> int:
    if (number := read_count(text)) < 1:
        raise argparse.ArgumentTypeError(f"it must be at least 1, not {text}")
    return int(number)


def path(text: str) -> Path:
    return Path(text).expanduser()


AddCommand = Callable[[str, Callable[[argparse.Namespace], int | None]], Parser]
"""Given a command's name and the function that does it, whose docstring is its help."""
