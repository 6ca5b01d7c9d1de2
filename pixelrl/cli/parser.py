"""The commands and their flags."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NoReturn

from pixelrl import __version__
from pixelrl.cli import commands
from pixelrl.errors import InputError, shorten, unknown
from pixelrl.settings.agents import FIELDS
from pixelrl.settings.conversion import flag
from pixelrl.settings.fields import read_count

LISTS = ("tasks", "agents", "presets", "augmentations", "shifts", "settings")
WHAT_IS_SEEN = ("task", "env_args", "preset", "images", "image_range", "image_size", "render_size", "render", "camera")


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


def make_parsers() -> tuple[Parser, dict[str, Parser]]:
    top = Parser(prog="pixelrl", description="Reinforcement learning from pixels.", allow_abbrev=False)
    top.add_argument("--version", action="version", version=__version__)
    top.set_defaults(handler=lambda options: top.print_help())
    subparsers = top.add_subparsers(metavar="COMMAND")

    def command(name: str, handler: Callable[[argparse.Namespace], int | None]) -> Parser:
        parser = subparsers.add_parser(name, help=handler.__doc__, description=handler.__doc__, allow_abbrev=False)
        parser.set_defaults(handler=handler)
        return parser

    train = command("train", commands.train)
    train.epilog = "Defaults depend on the preset and the agent: see `pixelrl list settings`."
    train.add_argument("--out", type=path, metavar="DIR", help="The run's folder; by default a new one in runs/.")
    train.add_argument("--config", type=path, metavar="FILE", help="A YAML file whose keys are these flags' names.")
    train.add_argument("--resume", action="store_true", help="Go on in --out, or start if nothing is there.")
    train.add_allow_imports()
    train.add_settings(FIELDS)

    evaluate = command("eval", commands.evaluate)
    evaluate.add_argument("run", type=path, metavar="RUN", help="A run, a policy file, or a folder of runs.")
    evaluate.add_argument(
        "--shift", "--eval-shifts", nargs="+", action="extend", help="Such as colour camera:0.2+light."
    )
    evaluate.add_argument("--video", type=path, metavar="FILE.mp4", help="An episode, beside what the agent saw.")
    evaluate.add_settings(["eval_episodes", "backgrounds", "render"])
    evaluate.add_allow_imports()

    export = command("export", commands.export)
    export.add_argument("run", type=path, metavar="RUN", help="A run or a policy file.")
    export.add_argument("--out", type=path, metavar="FILE.onnx", help="By default beside the policy.")
    export.add_allow_imports()

    ablate = command("ablate", commands.ablate)
    ablate.add_argument("grid", type=path, metavar="GRID", help="The grid's YAML file.")
    ablate.add_argument("--out", type=path, metavar="DIR", help="By default runs/ and the grid's name.")
    ablate.add_argument("--dry-run", action="store_true", help="Check the grid, and list its runs with time and disk.")
    ablate.add_argument("--drop-replay", action="store_true", help="Delete the checkpoint of each finished run.")
    ablate.add_argument("--executor", choices=("local", "slurm", "ray"), default="local")
    ablate.add_argument("--workers", type=positive, metavar="N", help="Runs at once; by default what fits.")
    ablate.add_argument("--gpus", type=float, default=0, metavar="N", help="Slurm and Ray: GPUs for each run.")
    ablate.add_argument("--address", default="auto", help="Ray: the cluster's head.")
    ablate.add_argument("--partition", help="Slurm: the partition.")
    ablate.add_argument("--minutes", type=positive, default=240, metavar="N", help="Slurm: time until a requeue.")
    ablate.add_argument("--memory-gb", type=positive, metavar="N", help="Slurm: by default what the replay needs.")

    report = command("report", commands.report)
    report.add_argument("study", type=path, metavar="DIR", help="A study, or any folder of runs.")
    report.add_argument("--baseline", metavar="ARM", help="The arm to compare with; by default the first.")
    report.add_argument(
        "--intervals", choices=("t", "bootstrap"), default="t", help="Student's, or rliable's, which needs many seeds."
    )

    augment = command("augment", commands.augment)
    augment.add_settings([*WHAT_IS_SEEN, "aug", "strong_aug", "seed"])
    augment.add_argument("--out", type=path, default=Path("augment.png"), metavar="FILE.png")

    bench = command("bench", commands.bench)
    bench.add_settings(["task", "device", "threads", "precision", "compile"])
    bench.add_argument("--rounds", type=positive, default=3, metavar="N", help="Times that each is measured.")
    bench.add_argument("--seconds", type=float, default=4, metavar="S", help="Length of a timed stretch.")
    bench.add_argument(
        "--only", nargs="+", choices=("baseline", "peer", "fast", "agents", "augmentations"), help="Parts to run."
    )
    bench.add_argument("--out", type=path, default=Path("bench.json"), metavar="FILE.json")

    doctor = command("doctor", commands.doctor)
    doctor.add_settings([*WHAT_IS_SEEN, "vectors", "agent", "device"])
    doctor.add_argument("--out", type=path, default=Path("doctor.png"), metavar="FILE.png", help="The test frame.")

    command("list", commands.list_names).add_argument("what", nargs="?", choices=LISTS)
    return top, dict(subparsers.choices)


def may_have_own_settings(options: argparse.Namespace) -> bool:
    """A user's class can declare flags. A file or a stored run may be what names it."""
    named = "".join(getattr(options, f"setting_{name}", "") for name in ("agent", "auxiliary"))
    return options.handler is commands.train and bool(":" in named or options.config or options.resume)


def own_settings(extra: list[str]) -> dict[str, str]:
    """Takes `--name value`, `--name=value` and a bare `--name`, which is true, from the front of `extra`."""
    settings = {}
    while extra and extra[0].startswith("--"):
        name, equals, value = extra.pop(0).partition("=")
        settings[name] = value if equals else extra.pop(0) if extra and not extra[0].startswith("--") else "true"
    return settings


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    top, parsers = make_parsers()
    if arguments and not arguments[0].startswith("-") and arguments[0] not in parsers:
        raise unknown("command", arguments[0], parsers)
    split = (argument.partition("=") for argument in arguments)
    spelt = [
        (name.replace("_", "-") if name.startswith("--") else name) + equals + value for name, equals, value in split
    ]
    options, extra = top.parse_known_args(spelt)
    own = own_settings(extra) if may_have_own_settings(options) else {}
    if extra and extra[0].startswith("--"):
        raise unknown("flag", extra[0].partition("=")[0], parsers.get(arguments[0], top)._option_string_actions)
    if extra:
        raise InputError(f"{shorten(extra[0])} is not expected here. A setting needs its flag, as in --task NAME.")
    prefix = "setting_"
    options.settings = own | {
        key.removeprefix(prefix): value for key, value in vars(options).items() if key.startswith(prefix)
    }
    return options
