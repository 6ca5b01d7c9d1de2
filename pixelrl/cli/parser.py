"""The commands and their flags."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from pixelrl import __version__
from pixelrl.cli import commands, probe, record, study
from pixelrl.cli.flags import WHAT_IS_SEEN, Parser, path, positive
from pixelrl.errors import InputError, shorten, unknown
from pixelrl.settings.agents import FIELDS

LISTS = ("tasks", "agents", "presets", "augmentations", "shifts", "settings")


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
    train.add_argument(
        "--callback",
        action="append",
        default=[],
        metavar="MODULE:CLASS",
        help="A pixelrl.Callback. Give it again for more.",
    )
    train.add_allow_imports()
    train.add_settings(FIELDS)

    evaluate = command("eval", commands.evaluate)
    evaluate.add_argument("run", type=path, metavar="RUN", help="A run, a policy file, or a folder of runs.")
    evaluate.add_argument(
        "--shift", "--eval-shifts", nargs="+", action="extend", help="Such as colour camera:0.2+light."
    )
    evaluate.add_argument("--video", type=path, metavar="FILE.mp4", help="An episode, beside what the agent saw.")
    evaluate.add_settings(["eval_episodes", "backgrounds", "gb_data", "render"])
    evaluate.add_allow_imports()

    diagnose = command("diagnose", commands.diagnose)
    diagnose.add_argument("run", type=path, metavar="RUN", help="A run, or a folder of runs.")

    export = command("export", commands.export)
    export.add_argument("run", type=path, metavar="RUN", help="A run or a policy file.")
    export.add_argument("--out", type=path, metavar="FILE.onnx", help="By default beside the policy.")
    export.add_allow_imports()

    for module in (study, probe, record):
        module.add_commands(command)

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
    doctor.add_settings([*WHAT_IS_SEEN, "vectors", "agent", "device", "real_time"])
    doctor.add_argument("--out", type=path, default=Path("doctor.png"), metavar="FILE.png", help="The test frame.")

    command("list", commands.list_names).add_argument("what", nargs="?", choices=LISTS)
    return top, dict(subparsers.choices)


def may_have_own_settings(options: argparse.Namespace) -> bool:
    """Whether unknown flags may be settings of a user's class, which a flag, a file or a stored run can name."""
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
