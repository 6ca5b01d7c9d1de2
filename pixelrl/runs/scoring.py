"""Scoring a trained policy again, also under visual shifts."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pixelrl.envs.episodes import Evaluation, play_episodes
from pixelrl.envs.make import EnvSource, is_the_only_one
from pixelrl.envs.workers.remote import open_envs
from pixelrl.errors import InputError
from pixelrl.imaging.sheets import write_png
from pixelrl.runs.policy import open_policy
from pixelrl.runs.video import CODECS, video_frames, write_video
from pixelrl.settings.conversion import typed
from pixelrl.settings.visual_shifts import GB_EPISODES, GB_MODES, VisualShift, parse_shift
from pixelrl.storage.run_folder import RunFolder
from pixelrl.storage.scores import remember, scene
from pixelrl.storage.sources import other_environment, remark_on_tests
from pixelrl.support.terminal import note


def score_under(
    run: Path,
    shifts: Sequence[VisualShift],
    settings: dict[str, object],
    allow_imports: bool,
    video: Path | None = None,
    source: EnvSource = None,
) -> Iterator[tuple[VisualShift, Evaluation]]:
    """`settings` may change the episodes, the folders and the renderer. The video is of the first shift."""
    if video and video.suffix.lower() not in CODECS:
        raise InputError(f"--video must end in one of: {', '.join(CODECS)}.")
    stored, policy = open_policy(run, allow_imports, *(["task"] if source is None else []))
    as_scored = stored.config.changed(render=stored.config.scored_render)
    config = as_scored.model_copy(update=settings)
    config = config.changed(envs=1 if is_the_only_one(source) else min(config.envs, config.eval_episodes))
    config.check_environment()
    setup = replace(stored, config=config).environment
    if "render" in settings and config.obs == "state":
        raise InputError("--render is for a policy whose pixels pixelrl draws. Leave it out.")
    if source is not None and not config.parsed_task.is_gymnasium:
        raise InputError(f"This run is of the suite's {config.task}, which needs no env. Leave it out.")
    other_render = config.look if config.look != as_scored.look else ""
    remark_on_tests(config, shifts)
    trained_on = RunFolder(run).meta().get("renderer") if run.is_dir() else None
    name_holds_the_look = config.parsed_task.is_gymnasium or "quick" in (config.look, stored.config.look)
    if name_holds_the_look and config.look != stored.config.look:
        trained_on = None  # it then differs as it is meant to
    changed = other_environment(RunFolder(run), stored.config, source) if run.is_dir() else ""
    for shift in shifts:
        with ExitStack() as cleanup:
            (envs,) = open_envs(setup, [("evaluation", shift)], source, None, cleanup)
            if (renderer := envs[0].renderer) != (trained_on or renderer):
                note(f"This run was trained on {trained_on}, and is evaluated on {renderer}. Pixels may differ.")
                trained_on = None
            as_in_gb = shift.has(GB_MODES) and "eval_episodes" not in settings
            result = play_episodes(policy, envs, GB_EPISODES if as_in_gb else config.eval_episodes)
        if changed:
            note(f"The returns were not saved in {run}, as {changed}.")
        elif run.is_dir():
            folder, shown = RunFolder(run), scene(shift, config.backgrounds, config.gb_data, other_render)
            try:
                remember(folder, stored.frames, shown, result.returns, stored.config.backgrounds)
                if config.obs == "pixels":
                    write_png(shown.picture_in(folder), envs[0].picture)
            except OSError as error:
                note(f"The returns were not saved in {run}: {error.strerror}.")
        yield shift, result
    if video:
        write_video(video, video_frames(policy, setup, shifts[0], source))


def evaluate(
    run: str | os.PathLike[str],
    env: EnvSource = None,
    *,
    shift: str = "none",
    episodes: int | None = None,
    backgrounds: str | os.PathLike[str] | None = None,
    gb_data: str | os.PathLike[str] | None = None,
    render: str | None = None,
    video: str | os.PathLike[str] | None = None,
    allow_imports: bool = False,
) -> Evaluation:
    """Score a run's policy as `pixelrl eval` does, and film an episode if `video` names a file.

    `env` is an environment or a function that makes one, for a run that was trained on such.
    The returns are stored with the run's only if that is known to be the one that it trained on.
    """
    given = {"eval_episodes": episodes, "backgrounds": backgrounds, "gb_data": gb_data, "render": render}
    settings = typed({name: value for name, value in given.items() if value is not None})
    film = None if video is None else Path(video).expanduser()
    ((_, result),) = score_under(Path(run).expanduser(), [parse_shift(shift)], settings, allow_imports, film, env)
    return result
