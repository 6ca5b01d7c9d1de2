"""Scoring a trained policy again, also under visual shifts."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from pixelrl.envs.episodes import episode_returns
from pixelrl.envs.make import make_env
from pixelrl.errors import InputError
from pixelrl.runs.policy import open_policy
from pixelrl.runs.video import CODECS, video_frames, write_video
from pixelrl.settings.visual_shifts import Shift
from pixelrl.storage.run_folder import EPISODE_COLUMNS, RunFolder
from pixelrl.support.files import csv_text, read_rows, write_atomically
from pixelrl.support.terminal import note
from pixelrl.training.hardware import use_threads


def remember(folder: RunFolder, frames: int, shift: Shift, returns: Sequence[float]) -> None:
    """Keep the returns for reports. They are not in eval.csv, whose last row is the run's score."""
    path = folder / "later_episodes.csv"
    others = [
        list(row.values()) for row in read_rows(path) if (row["frames"], row["shift"]) != (str(frames), str(shift))
    ]
    rows = [(frames, shift, episode, round(value, 4)) for episode, value in enumerate(returns)]
    try:
        write_atomically(path, csv_text([EPISODE_COLUMNS, *others, *rows]))
    except OSError as error:
        note(f"The returns were not saved to {path}: {error.strerror}.")


def evaluate(
    run: Path, shifts: Sequence[Shift], settings: dict[str, object], allow_imports: bool, video: Path | None = None
) -> Iterator[tuple[Shift, list[float]]]:
    """`settings` may change the evaluation's own: episodes and backgrounds. The video is of the first shift."""
    if video and video.suffix.lower() not in CODECS:
        raise InputError(f"--video must end in {' or '.join(CODECS)}.")
    use_threads(1)
    stored, policy = open_policy(run, allow_imports, "task")
    config = stored.config.model_copy(update=settings)
    trained_on = RunFolder(run).meta().get("renderer") if run.is_dir() else None
    for shift in shifts:
        with closing(make_env(config, "evaluation", shift)) as env:
            if (renderer := env.simulator.renderer()) != (trained_on or renderer):
                note(f"This run was trained on {trained_on}, and is evaluated on {renderer}. Pixels may differ.")
                trained_on = None
            returns = episode_returns(policy, env, config.eval_episodes)
        if run.is_dir():
            remember(RunFolder(run), stored.frames, shift, returns)
        yield shift, returns
    if video:
        write_video(video, video_frames(policy, config, shifts[0]))
