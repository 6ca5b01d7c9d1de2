"""Doing a process's work, and turning its failure into a message and an exit status."""

import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout

from pixelrl.errors import InputError, TrainingError
from pixelrl.support.terminal import Unfailing, note

ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def exit_status(work: Callable[[], int | None]) -> int:

    with ExitStack() as cleanup:
        for number in ENDING:
            if signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves SIGHUP
                cleanup.callback(signal.signal, number, signal.signal(number, lambda got, _: sys.exit(128 + got)))
        output = sys.stdout
        cleanup.enter_context(redirect_stdout(Unfailing(lambda: output)))
        try:
            return int(work() or 0)
        except (InputError, TrainingError) as error:
            note(f"pixelrl: {error}")
            return 2 if isinstance(error, InputError) else 1
        except OSError as error:
            note(f"pixelrl: {error}. What was saved is intact: fix this, and run again (train: --resume).")
            return 1
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
