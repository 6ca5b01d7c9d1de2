"""Runs a command, and turns its failure into a message and an exit status."""

import signal
import sys
import time
from collections.abc import Sequence

from pixelrl.errors import InputError, TrainingError


def main(arguments: Sequence[str] | None = None) -> int:
    started = time.perf_counter()
    usual = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        from pixelrl.cli.parser import parse  # after the clock starts: imports count as seconds

        options = parse(sys.argv[1:] if arguments is None else arguments)
        options.started = started
        return int(options.handler(options) or 0)
    except (InputError, TrainingError) as error:
        print(f"pixelrl: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except BrokenPipeError:
        return 1
    except OSError as error:
        print(
            f"pixelrl: {error}. What was saved is intact: fix this, and run again (train: --resume).", file=sys.stderr
        )
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, usual)
