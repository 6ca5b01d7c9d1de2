"""Scoring a trained policy again, also under visual shifts."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from pixelrl.backend.process import torch_threads
from pixelrl.envs.episodes import episode_returns
from pixelrl.envs.make import make_env
from pixelrl.errors import InputError
from pixelrl.imaging.sheets import write_png
from pixelrl.runs.policy import open_policy
from pixelrl.runs.video import CODECS, video_frames, write_video
from pixelrl.settings.visual_shifts import Shift
from pixelrl.storage.run_folder import RunFolder
from pixelrl.storage.scores import remember, scene
from pixelrl.storage.sources import warn_of_shared_pictures
from pixelrl.support.terminal import note


def evaluate(
    run: Path, shifts: Sequence[Shift], settings: dict[str, object], allow_imports: bool, video: Path | None = None
) -> Iterator[tuple[Shift, list[float]]]:
    """`settings` may change the episodes, the backgrounds and the renderer. The video is of the first shift."""
    if video and video.suffix.lower() not in CODECS:
        raise InputError(f"--video must end in {' or '.join(CODECS)}.")
    stored, policy = open_policy(run, allow_imports, "task")
    config = stored.config.model_copy(update=settings)
    if "render" in settings and (":" in config.task or config.obs == "state"):
        raise InputError("--render is for a policy that sees a Control Suite task's pixels. Leave it out.")
    other_render = config.render if config.render != stored.config.render else ""
    warn_of_shared_pictures(config, shifts)
    trained_on = RunFolder(run).meta().get("renderer") if run.is_dir() else None
    for shift in shifts:
        with torch_threads(1), closing(make_env(config, "evaluation", shift)) as env:
            if (renderer := env.simulator.renderer()) != (trained_on or renderer):
                note(f"This run was trained on {trained_on}, and is evaluated on {renderer}. Pixels may differ.")
                trained_on = None
            returns = episode_returns(policy, env, config.eval_episodes)
        if run.is_dir():
            folder, shown = RunFolder(run), scene(shift, config.backgrounds, other_render)
            try:
                remember(folder, stored.frames, shown, returns, stored.config.backgrounds)
                if config.obs == "pixels":
                    write_png(shown.picture_in(folder), env.obs[-1])
            except OSError as error:
                note(f"The returns were not saved in {run}: {error.strerror}.")
        yield shift, returns
    if video:
        write_video(video, video_frames(policy, config, shifts[0]))
