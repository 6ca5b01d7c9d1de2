"""Runs a command."""

import sys
import time
from collections.abc import Sequence

from pixelrl.support.exiting import exit_status


def main(arguments: Sequence[str] | None = None) -> int:
    started = time.perf_counter()

    def command() -> int | None:
        from pixelrl.cli.parser import parse  # after the clock starts: imports count as seconds

        options = parse(sys.argv[1:] if arguments is None else arguments)
        options.started = started
        status: int | None = options.handler(options)
        return status

    return exit_status(command)
