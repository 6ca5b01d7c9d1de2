"""The files of runs with given scores, as far as a study reads them."""

import json
from pathlib import Path

from safetensors.numpy import save_file

from pixelrl.report.comparisons import compare
from pixelrl.report.findings import findings
from pixelrl.report.results import read_study
from pixelrl.report.summary import Summary
from pixelrl.settings.files import FORMAT_VERSION, config_text
from pixelrl.settings.resolve import resolve


def fake_policy(path, config, frames):
    header = {"format_version": FORMAT_VERSION, "frames": frames, "evaluated": True, "config": config.model_dump()}
    save_file({}, path, metadata={"pixelrl": json.dumps(header | {"spec": {}})})


def write_run(path, config, score, shift=None, earlier=None, sources=None):
    """Without a score it stopped early. Under `shift` it scores half. `earlier` has scores by frames."""
    path.mkdir(parents=True, exist_ok=True)
    (path / "config.yaml").write_text(config_text(config))
    meta = {"format_version": FORMAT_VERSION, "hardware": "abacus", "sources": sources or {}}
    (path / "meta.json").write_text(json.dumps(meta))
    (path / "train.csv").write_text(f"frames,seconds,episode_return\n1000,5,0\n2000,9,{score or 0}\n")
    rows = [(frames, "none", value) for frames, value in (earlier or {}).items()]
    if score is not None:
        rows += [(config.frames, shift, score / 2)] if shift else []
        rows.append((config.frames, "none", score))
        fake_policy(path / "policy.safetensors", config, config.frames)
    lines = [f"{frames},9,{name},{value},{config.eval_episodes}\n" for frames, name, value in rows]
    (path / "eval.csv").write_text("frames,seconds,shift,return_mean,episodes\n" + "".join(lines))


def fake_run(path, score, shift=None, earlier=None, sources=None, **settings):
    """Returns its entry in a manifest."""
    config = resolve({"frames": 2000} | settings)
    write_run(path, config, score, shift, earlier, sources)
    return {"task": config.task, "seed": config.seed, "budget": config.frames, "pixels": config.pixels}


def fake_arms(scores_by_aug, task="cartpole-swingup", **more):
    for aug, scores in scores_by_aug.items():
        for seed, score in enumerate(scores):
            fake_run(
                Path("runs", f"{task.replace(':', '-')}-{aug}{seed}"), score, aug=aug, seed=seed, task=task, **more
            )


def said_of(folder):
    summary = Summary(read_study(Path(folder)), None)
    return findings(summary, compare(summary))
