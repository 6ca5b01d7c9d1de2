"""Doing what is left of one job. As a script it is a local worker: FOLDER THREADS DEVICE."""

import contextlib
import os
import signal
import sys
import threading
import time
from pathlib import Path

from pixelrl.launch import train
from pixelrl.settings.config import SCORING
from pixelrl.storage.run_folder import RunFolder, read_config
from pixelrl.study.jobs import LOG, SETTINGS, Job
from pixelrl.study.lease import leased
from pixelrl.support.exiting import exit_status

SECONDS_BETWEEN_SIGNALS = 5


def finish(folder: Path, **placement: str) -> None:
    with leased(folder):
        job = Job("", read_config(folder / SETTINGS), RunFolder(folder))
        job.folder.wait_until_free()  # the worker of an `ablate` that was killed may still be saving
        if not job.trained:
            train(config=folder / SETTINGS, out=folder, resume=True, **placement)  # type: ignore[arg-type]
        if shifts := job.unscored():
            from pixelrl.runs.scoring import score_under

            list(score_under(folder, shifts, job.config.model_dump(include=set(SCORING)), allow_imports=True))


def run_here(folder: Path, **placement: str) -> None:
    """A cluster's worker trains in its own process, so that the training loop gets the scheduler's signals."""
    with (folder / LOG).open("a", encoding="utf-8", buffering=1) as file, contextlib.redirect_stderr(file):
        try:
            finish(folder, **placement)
        except Exception as error:
            print(f"pixelrl: {error}", file=file)
            raise


def stop_with_the_parent() -> None:
    """The parent holds the other end of standard input, so this read returns when it closes that, or dies."""
    os.read(0, 1)
    while True:  # a library that catches every exception can swallow the exit
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(SECONDS_BETWEEN_SIGNALS)


if __name__ == "__main__":
    threading.Thread(target=stop_with_the_parent, daemon=True).start()
    sys.exit(exit_status(lambda: finish(Path(sys.argv[1]), threads=sys.argv[2], device=sys.argv[3])))
