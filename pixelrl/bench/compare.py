"""The contestants take turns, each in a process of its own, so that a noisy machine slows all alike."""

import importlib.util
import json
import multiprocessing
import os
import statistics
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import torch

from pixelrl.backend.compute import choose_compute
from pixelrl.backend.devices import choose_device, describe
from pixelrl.bench import baseline
from pixelrl.bench.ours import Ours
from pixelrl.bench.variants import AUGMENTATIONS, VARIANTS, against_the_default
from pixelrl.errors import InputError
from pixelrl.settings.config import Config
from pixelrl.settings.files import FORMAT_VERSION
from pixelrl.settings.presets import Values
from pixelrl.settings.resolve import resolve
from pixelrl.settings.tasks import SUITE_TASKS
from pixelrl.support.files import write_atomically
from pixelrl.support.terminal import note, print_table
from pixelrl.training.timing import frames_per_second

BASELINE, PEER, ONE_THREAD = "plain DrQ-v2", "sb3-contrib TQC", "pixelrl fast, one thread"
RIVALS = {"pixelrl drqv2": BASELINE, "pixelrl TQC": PEER, "pixelrl fast, 20k replay": ONE_THREAD}
# T is for 100k frames, of which the first 4,000 have no updates and count as free.
T_FRAMES = 96_000
# Importing pixelrl stops PyTorch's threads from spinning. The rivals get its usual behaviour back.
PLAIN_OPENMP = {"GOMP_SPINCOUNT": "300000", "KMP_BLOCKTIME": "200"}
WARM_CYCLES = 2
SAME_SIZES: Values = {
    "batch_size": baseline.BATCH,
    "action_repeat": baseline.REPEAT,
    "updates_per_step": 1 / baseline.STEPS_PER_UPDATE,
    "replay_capacity": baseline.CAPACITY,
    "views": 1,
}
_contestant: Any = None


def contestants(settings: Values, parts: Sequence[str]) -> dict[str, Config]:
    def config(**more: Any) -> Config:
        return resolve(settings | {"warmup_frames": 0, "frames": 10**6} | more)

    chosen: dict[str, Config] = {}
    if "baseline" in parts:
        chosen |= dict.fromkeys((BASELINE, "pixelrl drqv2"), config(preset="drqv2", **SAME_SIZES))
    if "peer" in parts and importlib.util.find_spec("sb3_contrib"):
        chosen |= dict.fromkeys((PEER, "pixelrl TQC"), config(preset="standard", actor_every=1, **SAME_SIZES))
    elif "peer" in parts:
        note("sb3-contrib is left out. To compare with it, run: pip install sb3-contrib")
    if "fast" in parts:
        chosen[ONE_THREAD] = config(replay_capacity=20_000, threads=1)
        chosen |= {f"pixelrl fast, {size // 1000}k replay": config(replay_capacity=size) for size in (20_000, 200_000)}
    return chosen


def _enter(name: str, config: Config) -> dict[str, Any]:
    global _contestant
    compute = choose_compute(config.machine)
    torch.set_num_threads(compute.threads)
    if name == BASELINE:
        _contestant = baseline.Baseline(config.task, compute.device)
    elif name == PEER:
        from pixelrl.bench.peer import Peer

        _contestant = Peer(config.task, compute.device)
    else:
        _contestant = Ours(config)
    for _ in range(WARM_CYCLES):
        _contestant.cycle()
    if ours := isinstance(_contestant, Ours):
        _contestant.finish()
    return {
        "pixels": config.pixels,
        "threads": compute.threads,
        "precision": compute.precision if ours else "float32",
        "updates": _contestant.trainer.agent.computed_by if ours else "PyTorch",
        "frames_per_second": [],
    }


def _measure(seconds: float) -> float:
    if isinstance(_contestant, Ours):
        return frames_per_second(_contestant.cycle, seconds, _contestant.finish)
    return frames_per_second(_contestant.cycle, seconds)


def _finish(seconds: float) -> dict[str, Any]:
    # The allocator keeps what it has taken, so what is resident now is the peak.
    result: dict[str, Any] = {"peak_gb": psutil.Process().memory_info().rss / 1e9}
    if isinstance(_contestant, Ours):
        result["profile"] = _contestant.profile(seconds)
        _contestant.cleanup.close()
    return result


def race(configs: dict[str, Config], rounds: int, seconds: float) -> dict[str, dict[str, Any]]:
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in configs}
        entering = {}
        for name, config in configs.items():
            with patch.dict(os.environ, PLAIN_OPENMP if name in (BASELINE, PEER) else {}):  # the process starts here
                entering[name] = pools[name].submit(_enter, name, config)
        results = {name: future.result() for name, future in entering.items()}
        for number in range(1, rounds + 1):
            note(f"Round {number} of {rounds}")
            for name, pool in pools.items():
                results[name]["frames_per_second"].append(pool.submit(_measure, seconds).result())
        for name, pool in pools.items():
            results[name] |= pool.submit(_finish, seconds).result()
    for name in RIVALS.keys() & results.keys():
        pairs = zip(results[name]["frames_per_second"], results[RIVALS[name]]["frames_per_second"], strict=True)
        results[name]["times_rival"] = [ours / theirs for ours, theirs in pairs]
    return results


def spread(values: Sequence[float]) -> str:
    digits = 0 if min(values, default=0) > 100 else 2
    return (
        f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"
        if values
        else ""
    )


def show(figures: dict[str, Any]) -> None:
    results = figures["contestants"]
    print(f"{figures['task']} on {figures['hardware']}. Medians, and the range over rounds.")
    rows = [
        (
            name,
            r["pixels"],
            r["threads"],
            r["precision"],
            spread(r["frames_per_second"]),
            spread(r.get("times_rival", [])),
            f"{r['peak_gb']:.2f}",
        )
        for name, r in results.items()
    ]
    if rows:
        print_table(("", "pixels", "threads", "precision", "frames a second", "times the row above", "peak GB"), rows)
    if "T_seconds" in figures:
        print(f"T, the baseline's seconds for 100k frames: {spread(figures['T_seconds'])}")
    if profiles := {name: result["profile"] for name, result in results.items() if "profile" in result}:
        parts = next(iter(profiles.values()))
        times = [(part.removesuffix("_us"), *(f"{each[part]:.0f}" for each in profiles.values())) for part in parts]
        print_table(("microseconds a frame, taking turns", *profiles), times)
    for part, time in (("agents", "ms an update"), ("augmentations", "ms an update and its batch")):
        if variants := figures.get(part):
            costs = [(name, v["updates"], spread(v["ms"]), spread(v["times_default"])) for name, v in variants.items()]
            print_table((part, "updates by", time, "times the default"), costs)


def bench(settings: Values, only: Sequence[str] | None, rounds: int, seconds: float, out: Path) -> None:
    parts, fast = only or ("baseline", "peer", "fast", "agents", "augmentations"), resolve(settings)
    if fast.task not in SUITE_TASKS:
        raise InputError("The baselines run on the Control Suite. Give one of its tasks as --task.")
    figures: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "task": fast.task,
        "hardware": describe(choose_device(fast.device)),
        "torch": torch.__version__,
        "contestants": (results := race(contestants(settings, parts), rounds, seconds)),
    }
    if BASELINE in results:
        figures["T_seconds"] = [T_FRAMES / speed for speed in results[BASELINE]["frames_per_second"]]
    if "agents" in parts:
        figures["agents"] = against_the_default(settings, VARIANTS, rounds, lambda run: run.update_ms(seconds / 16))
    if "augmentations" in parts:
        costs = against_the_default(settings, AUGMENTATIONS, rounds, lambda run: run.update_ms(seconds / 16, True))
        figures["augmentations"] = costs
    write_atomically(out, json.dumps(figures, indent=1) + "\n")
    show(figures)
