"""What each command does. A function's docstring is its help."""

import statistics
from argparse import Namespace
from pathlib import Path

from pixelrl.errors import InputError
from pixelrl.settings.conversion import typed
from pixelrl.settings.resolve import resolve
from pixelrl.settings.visual_shifts import parse_shifts
from pixelrl.support.numbers import score_text, success_text


def train(options: Namespace) -> None:
    """Train an agent."""
    from pixelrl.launch import launch

    result = launch(
        options.config,
        options.settings,
        options.out,
        options.resume,
        options.allow_imports,
        options.callback,
        options.started,
    )
    print(
        f"score {score_text(result.score)} at {result.frames:,} frames, in {result.seconds:.0f} seconds: {result.out}"
    )


def evaluate(options: Namespace) -> None:
    """Score a trained policy, also under visual shifts, and film it."""
    from pixelrl.storage.run_folder import RunFolder, find_runs
    from pixelrl.support.terminal import note

    shifts, settings = parse_shifts(",".join(options.shift or [])), typed(options.settings)
    runs = [options.run]
    if options.run.is_dir() and not RunFolder(options.run).holds_run() and (found := find_runs(options.run)):
        runs = [folder.path for folder in found if folder.policy.exists()]
        if skipped := len(found) - len(runs):
            note(f"{skipped} of the {len(found)} runs have no policy yet.")
        if options.video:
            raise InputError(f"--video films one run, and {options.run} holds several. Name one of them.")

    from pixelrl.runs import scoring

    for run in runs:
        for shift, result in scoring.score_under(run, shifts, settings, options.allow_imports, options.video):
            score, spread = score_text(result.score), score_text(statistics.pstdev(result.returns))
            over = f"standard deviation {spread} over {len(result.returns)} episodes"
            print(f"{run}  {shift}  score {score}  ({over}){success_text(result.success_rate)}")


def diagnose(options: Namespace) -> None:
    """Say whether a run has learnt, and if not, why and what to try."""
    from pixelrl.diagnosis.history import History
    from pixelrl.diagnosis.verdict import verdict
    from pixelrl.storage.run_folder import find_runs

    if not (runs := find_runs(options.run)):
        raise InputError(f"There is no run in {options.run}. Give a run's folder, or a folder of runs.")
    print("\n\n".join(f"{run.path}\n{verdict(History.of(run, run.config()))}" for run in runs))


def export(options: Namespace) -> None:
    """Write a trained policy as ONNX."""
    from pixelrl.runs.export import export
    from pixelrl.storage.run_folder import policy_path

    out = _suffixed(options.out or policy_path(options.run).with_suffix(".onnx"), ".onnx")
    difference = export(options.run, out, options.allow_imports)
    print(f"{out}: onnxruntime's actions are within {difference:.1g} of torch's")


def augment(options: Namespace) -> None:
    """Draw a contact sheet of an augmentation."""
    config, out = resolve(options.settings), _suffixed(options.out, ".png")

    from pixelrl.cli.augmented_sheet import augmented_sheet
    from pixelrl.imaging.sheets import write_png

    write_png(out, augmented_sheet(config))
    print(out)


def bench(options: Namespace) -> None:
    """Measure speed, beside a plain DrQ-v2 and sb3-contrib."""
    if not 0 < options.seconds <= 3600:
        raise InputError(f"--seconds cannot be {options.seconds}: it should be above 0, and at most 3600.")
    settings, out = typed(options.settings), _suffixed(options.out, ".json")

    from pixelrl.bench.compare import bench

    bench(settings, options.only, options.rounds, options.seconds, out)


def doctor(options: Namespace) -> None:
    """Check the renderer and the device, and save a test frame."""
    config, out = resolve(options.settings), _suffixed(options.out, ".png")

    from pixelrl.cli.doctor import examine

    examine(config, out)


def list_names(options: Namespace) -> None:
    """List the tasks, agents, presets, augmentations, shifts or settings."""
    from pixelrl.cli.listing import print_lists

    print_lists(options.what)


def _suffixed(path: Path, suffix: str) -> Path:
    if path.suffix.lower() != suffix:
        raise InputError(f"--out must name a {suffix} file, and {path} does not.")
    return path
