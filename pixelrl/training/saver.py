"""Saving a run as it goes and when it is stopped, and taking it up again."""

import errno
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from pixelrl.envs.watchdog import WATCHDOG, Rescue
from pixelrl.errors import EnvironmentFailedError, InputError, NotFiniteError, TrainingError
from pixelrl.settings.config import SCORING, Config
from pixelrl.settings.resolve import as_stored
from pixelrl.storage.policy_file import save_policy
from pixelrl.storage.run_folder import RunFolder
from pixelrl.support.terminal import note
from pixelrl.training.callbacks import Callback
from pixelrl.training.checkpoint import Checkpoints
from pixelrl.training.guards import DeferredSignals, check_weights
from pixelrl.training.loop import Trainer
from pixelrl.training.progress import Progress

SECONDS_BETWEEN_SAVES = 120
DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.EFBIG)
LONGEST_DELAY_FOR_A_ROBOT = 600
"""A save would hold up a robot's next step, so it waits this many seconds for the end of an episode."""


class Saver(Callback):
    def __init__(self, config: Config, folder: RunFolder, run: Trainer) -> None:
        """It is given the whole config, which every checkpoint and policy carries."""
        self.config, self.folder = config, folder
        self.checkpoints = Checkpoints(folder / "checkpoint", run.learner.feed.ring, run.agent, config.model_dump())
        self.signals = DeferredSignals()
        self.saved_at = self.snapshot_at = 0
        self.save_by = time.monotonic() + SECONDS_BETWEEN_SAVES
        self.log_sizes: dict[str, int] = {}
        self.scoring_has_changed = False

    def restore(self, run: Trainer) -> None:
        """Take up the newest checkpoint, if there is one. This writes nothing."""
        if not (state := self.checkpoints.load()):
            if self.folder.policy.exists():
                raise InputError(f"{self.folder.path} has a policy but no checkpoint to go on from. Use a new --out.")
            if self.folder.holds_run():
                note("The run was stopped before its first checkpoint, so it starts again.")
            return
        run.progress = Progress(**state["progress"])
        if run.frames >= self.config.frames + self.config.action_repeat:
            raise InputError(f"This run is already at {run.frames:,} frames. Give --frames at least that.")
        run.clock.zero -= state["seconds"]
        run.learner.restore(state["learner"])
        run.collector.restore(state["collector"], self.checkpoints.ring.written)
        run.collector.repeats_episodes = not self.checkpoints.has_just_lost_steps
        run.agent.streams.restore(state["streams"])
        self.saved_at = self.snapshot_at = run.frames
        self.log_sizes, stored = state["log_sizes"], as_stored(self.checkpoints.manifest["settings"])
        self.scoring_has_changed = any(getattr(stored, name) != getattr(self.config, name) for name in SCORING)
        note(f"Resuming at {run.frames:,} frames.")

    def save(self, run: Trainer) -> None:
        state: dict[str, Any] = {
            "learner": run.learner.state(),
            "collector": run.collector.state(),
            "progress": vars(run.progress),
            "seconds": run.seconds,
            "streams": run.agent.streams.state(),
            "log_sizes": run.logs.sync(),
        }
        check_weights(run.agent.networks.tensors())
        self._keep_a_snapshot_if_due(run)  # a resume would count it as kept
        self.checkpoints.save(state)
        self.saved_at, self.save_by = run.frames, time.monotonic() + SECONDS_BETWEEN_SAVES
        self._save_policy(run, "policy.safetensors")

    def _save_policy(self, run: Trainer, name: str) -> None:
        evaluated = run.progress.evaluated_at == run.frames and not run.progress.score_is_provisional
        save_policy(self.folder / name, run.agent.policy, self.config, run.agent.spec, run.frames, evaluated)

    def _keep_a_snapshot_if_due(self, run: Trainer) -> None:
        if run.progress.passed(self.config.snapshot_every, self.snapshot_at):
            self._save_policy(run, f"snapshots/{run.frames:09}.safetensors")
            self.snapshot_at = run.frames

    def obey_signals(self, run: Trainer) -> None:
        if self.signals.pending:
            self.save(run)
            note(f"Saved at {run.frames:,} frames. To go on, add --resume.")
            self.signals.deliver()

    def _is_due(self, run: Trainer) -> bool:
        if not self.config.checkpoint_every or run.frames >= self.config.frames:  # `on_end` is about to save
            return False
        if not run.learner.waits and not run.between_episodes:
            return time.monotonic() > self.save_by + LONGEST_DELAY_FOR_A_ROBOT
        return run.progress.passed(self.config.checkpoint_every, self.saved_at) or time.monotonic() > self.save_by

    def on_step(self, run: Trainer) -> None:
        if run.learner.waits or run.between_episodes:
            self._keep_a_snapshot_if_due(run)
        self.obey_signals(run)
        if self._is_due(run):
            self.save(run)

    def on_end(self, run: Trainer) -> None:
        self.save(run)

    def _can_save_after(self, error: BaseException, run: Trainer) -> bool:
        if run.learner.failed or error is self.signals.ending:
            return False
        # If our own writing has failed, a log may end in half a row.
        return error is run.callbacks_error or getattr(error, "errno", None) not in DISK_FAULTS

    @contextmanager
    def guarding(self, run: Trainer) -> Iterator[None]:
        """Whatever stops the run inside this, what can be saved is saved, and the message says what is."""
        try:
            with self.signals, WATCHDOG.rescuing(Rescue(lambda: bool(self.signals.pending), partial(self.save, run))):
                try:
                    yield
                except NotFiniteError:
                    run.learner.state()  # an earlier update may be the cause, and this names it
                    check_weights(run.agent.networks.tensors())
                    raise
                except BaseException as error:
                    if self._can_save_after(error, run):
                        self.obey_signals(run)
                        self.save(run)
                    raise
        except EnvironmentFailedError as error:
            advice = f"The run is saved at {run.frames:,} frames. To go on, add --resume."
            raise EnvironmentFailedError(f"{error} {advice}") from error
        except NotFiniteError as error:
            kept = f"The checkpoint at {self.saved_at:,} frames is intact" if self.saved_at else "Nothing was saved"
            raise TrainingError(
                f"Stopped by {run.frames:,} frames: {error} went NaN or infinite first. {kept}. Try a lower --lr."
            ) from None
