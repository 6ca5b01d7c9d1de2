"""`pixelrl probe`."""

import math
from argparse import Namespace
from collections.abc import Iterable
from statistics import fmean

from pixelrl.cli.flags import WHAT_IS_SEEN, AddCommand, path, positive
from pixelrl.errors import InputError
from pixelrl.settings.conversion import flag
from pixelrl.settings.resolve import resolve

SETTINGS = (*WHAT_IS_SEEN, "agent", "seed", "frame_stack", "action_repeat", "aug", "encoder", "encoder_channels")


def probe(options: Namespace) -> None:
    """Say what a task's frames, or a run's encoder, show of the simulator's state."""
    if options.run and (fixed := options.settings.keys() - {"task", "seed"}):
        raise InputError(f"A run is probed with its own settings. Leave out {flag(min(fixed))}, or leave out --run.")
    if not options.run and "task" not in options.settings:
        raise InputError("Say what to probe: --task TASK for its frames, or --run RUN for that run's encoder.")
    config = resolve(options.settings)

    from pixelrl.probe.probes import probe_frames, probe_run
    from pixelrl.support.terminal import print_table

    if options.run:
        task = config.task if "task" in options.settings else None
        results = probe_run(options.run, task, config.seed, options.samples, options.updates, options.allow_imports)
        print(f"The frozen encoder of {options.run}.")
    else:
        results = {"random actions": probe_frames(config, options.samples, options.updates)}
        print(f"An encoder that was taught the state of {config.task}, from {config.pixels}.")
    print("The share of variance explained in held-out episodes: 1 is all, 0 or less is none, and - does not vary.")
    rows = [
        (play, part, share_text(shares), " ".join(share_text([share]) for share in shares))
        for play, parts in results.items()
        for part, shares in parts.items()
    ]
    print_table(("frames from", "part", "share", "each of its numbers"), rows)


def share_text(shares: Iterable[float]) -> str:
    """The mean over the numbers that vary."""
    varying = [share for share in shares if not math.isnan(share)]
    return f"{fmean(varying):.2f}" if varying else "-"


def add_commands(command: AddCommand) -> None:
    parser = command("probe", probe)
    parser.add_argument("--run", type=path, metavar="RUN", help="A run or a policy file, whose encoder is read.")
    parser.add_argument("--samples", type=positive, default=10_000, metavar="N", help="Agent steps to play.")
    parser.add_argument("--updates", type=positive, default=2500, metavar="N", help="Updates of the regression.")
    parser.add_allow_imports()
    parser.add_settings(SETTINGS)
