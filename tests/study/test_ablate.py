import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest
import torch
from helpers import CARTPOLE, PIXELRL, grid_file, history, same_weights

import pixelrl
from pixelrl.migrate.studies import FORMAT_1_PRESETS
from pixelrl.report.results import read_study
from pixelrl.settings.presets import PRESETS, Preset
from pixelrl.storage.run_folder import find_runs
from pixelrl.storage.study_file import read_manifest
from pixelrl.study import checks, dry_run, executors, watching
from pixelrl.study.grid import read_grid
from pixelrl.study.jobs import plan, write_manifest
from pixelrl.study.slurm import Requeued
from pixelrl.support.files import read_rows
from pixelrl.support.terminal import progress_bar

pytestmark = pytest.mark.usefixtures("without_figures")
LONG = CARTPOLE | {"frames": 2400, "checkpoint_every": 200}


def test_an_arms_name_cannot_leave_the_study(tmp_path):
    (job,) = plan(read_grid(grid_file(arms={"../../x": {}})), tmp_path / "study")
    assert job.folder.path.resolve().is_relative_to(tmp_path / "study/runs/cartpole-swingup")


def test_a_dry_run_lists_time_and_disk_and_writes_nothing(cli):
    status, text = cli("ablate", grid_file(base=CARTPOLE, grid={"seed": [1, 2]}), "--dry-run")
    assert status == 0 and "2 of 2 runs to do" in text and "GB" in text
    assert not Path("runs").exists()


FRAGILE = """
import os

class Fragile:
    def __call__(self, stacks, rng):
        if len(stacks) > 2 and os.path.exists("broken"):
            raise RuntimeError("out of luck")
        return stacks
"""


def test_a_study_survives_a_failure_and_then_repeats_nothing(cli):
    Path("fragile.py").write_text(FRAGILE)
    Path("broken").touch()
    axes = {"aug": ["fragile:Fragile", "shift"]}
    status, text = cli("ablate", grid_file(base=CARTPOLE, grid=axes), "--out", "study", "--drop-replay")
    assert status == 1 and "out of luck" in text and "1 of 2 runs have no score (1 failed)" in text
    assert [row["status"] == "failed" for row in read_rows(Path("study/tables/seeds.csv"))] == [True, False]
    (policy,) = Path("study").rglob("policy.safetensors")
    assert not (policy.parent / "checkpoint").exists()
    written = policy.stat().st_mtime_ns

    Path("broken").unlink()
    status, text = cli("ablate", grid_file(base=CARTPOLE, grid=axes | {"agent": ["tqc"]}), "--out", "study")
    assert status == 0 and "1 of 2 runs to do" in text
    assert policy.stat().st_mtime_ns == written and len(find_runs(Path("study"))) == 2
    assert same_weights(policy.parent, pixelrl.train(**CARTPOLE).out)
    assert (
        "1 of 2 runs"
        in cli("ablate", grid_file(base=CARTPOLE, grid={"seed": [1, 2]}), "--out", "study", "--dry-run")[1]
    )
    longer = CARTPOLE | {"frames": 800}
    assert "was dropped" in cli("ablate", grid_file(base=longer), "--out", "study")[1]

    assert cli("eval", "study", "--shift", "light")[0] == 0 and cli("report", "study")[0] == 0
    assert all(float(row["light"]) >= 0 for row in read_rows(Path("study/tables/seeds.csv")))


def wait_for_checkpoint(seconds=120):
    deadline = time.monotonic() + seconds
    while not list(Path("study").rglob("manifest-*.json")):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_was_cut_and_ended_the_same(settings=LONG):
    (run,) = find_runs(Path("study"))
    assert "Resuming at" in (run / "log.txt").read_text()
    whole = pixelrl.train(**settings).out
    assert same_weights(run.path, whole) and history(run.path) == history(whole)


def in_background(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


@pytest.mark.skipif(sys.platform != "linux", reason="kills a worker by its command line")
def test_ray_resumes_a_run_whose_worker_was_killed(cli, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps to the loopback address
    from ray.cluster_utils import Cluster

    head = {
        "num_cpus": 1,
        "include_dashboard": False,
        "object_store_memory": 10**8,
        "memory": 4 * 10**9,
        "node_ip_address": "127.0.0.1",
    }
    cluster = Cluster(initialize_head=True, head_node_args=head)

    def kill_worker():
        wait_for_checkpoint()
        for process in psutil.Process().children(recursive=True):
            if process.name().startswith("ray::_run"):
                process.kill()

    try:
        killer = in_background(kill_worker)
        status, text = cli(
            "ablate", grid_file(base=LONG), "--out", "study", "--executor", "ray", "--address", cluster.address
        )
        killer.join()
    finally:
        cluster.shutdown()
    assert status == 0, text
    assert_was_cut_and_ended_the_same()


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_a_preempted_submitit_job_saves_and_is_requeued(tmp_path):
    import submitit

    (job,) = plan(read_grid(grid_file(base=LONG)), tmp_path / "study")
    job.prepare()
    executor = submitit.LocalExecutor(tmp_path / "submitit")
    executor.update_parameters(timeout_min=10)
    handle = executor.submit(Requeued(), job.folder.path, 1)
    wait_for_checkpoint()
    for worker in psutil.Process(int(handle.job_id)).children():
        worker.send_signal(signal.SIGUSR2)
    handle.result()
    assert "Saved at" in job.log.read_text()
    assert_was_cut_and_ended_the_same()


@pytest.mark.skipif(not os.environ.get("PIXELRL_TEST_PARTITION"), reason="needs Slurm: see scripts/start_slurm.sh")
def test_slurm_requeues_a_preempted_run(cli):
    def preempt():
        wait_for_checkpoint()
        (submission,) = Path("study/slurm").rglob("*_submission.sh")
        subprocess.run(["scancel", "--signal=USR2", submission.name.partition("_")[0]], check=True)

    preempter = in_background(preempt)
    options = ["--executor", "slurm", "--partition", os.environ["PIXELRL_TEST_PARTITION"], "--minutes", 10]
    status, text = cli("ablate", grid_file(base=LONG), "--out", "study", *options)
    preempter.join()
    assert status == 0, text
    assert_was_cut_and_ended_the_same()


def test_slurm_without_slurm_says_so(cli, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    status, text = cli("ablate", grid_file(base=CARTPOLE), "--executor", "slurm")
    assert status == 2 and "--executor local" in text


def scores(shift="none"):
    return [float(row[shift]) for row in read_rows(Path("study/tables/seeds.csv"))]


def test_editing_a_finished_studys_base_does_what_can_be_done_and_says_what_is_stale(cli):
    Path("edited.py").write_text(FRAGILE)

    def ablate(**changes):
        status, text = cli("ablate", grid_file(base=base | changes), "--out", "study", "--drop-replay")
        assert status == 0
        return text

    base = CARTPOLE | {"aug": "edited:Fragile", "task": "walker-stand"}  # whose episodes differ much
    ablate()
    first, (run,) = scores(), find_runs(Path("study"))
    trained = run.policy.stat().st_mtime_ns
    assert "1 need only be evaluated" in ablate(eval_episodes=2, eval_shifts="light")
    fresh = pixelrl.train(**base | {"eval_episodes": 2, "eval_shifts": "light"})
    light = float(read_rows(fresh.out / "eval.csv")[0]["return_mean"])
    assert [*scores(), *scores("light")] == pytest.approx([fresh.score, light], rel=0.02) and scores() != first
    assert "0 of 1 runs" in ablate() and scores() == first and run.policy.stat().st_mtime_ns == trained

    assert "1 of 1 runs" in ablate(frames=240)
    assert [row["frames"] for row in read_rows(Path("study/tables/seeds.csv"))] == ["240"]
    assert "0 of 1 runs" in (said := ablate()) and "Stale" not in said and scores() == first

    Path("edited.py").write_text(FRAGILE + "# only a comment")
    assert "0 of 1 runs" in (said := ablate(eval_every=100)) and "as it ran with --eval-every" in said
    Path("edited.py").write_text(FRAGILE.replace("return stacks", "return 255 - stacks"))
    assert "the module edited has changed" in (said := ablate()) and "1 of 1 runs" in said
    assert [each.folder != run for each in read_study(Path("study"))] == [True]
    Path("edited.py").write_text(FRAGILE)
    assert "0 of 1 runs" in ablate() and scores() == first and run.policy.stat().st_mtime_ns == trained


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_study_keeps_the_preset_that_it_began_with(tmp_path, cli, monkeypatch, version):
    grid = grid_file(base={"action-repeat": 2})
    first = {name: Preset(**each) for name, each in json.loads(FORMAT_1_PRESETS.read_bytes()).items()}
    first = {name: replace(each, settings=each.settings | {"value_optimiser": "same"}) for name, each in first.items()}
    began_with = first if version == 1 else dict(PRESETS)
    (job,) = plan(read_grid(grid, began_with), tmp_path / "study")
    write_manifest(tmp_path / "study", [job], began_with, {})
    if version == 1:
        Path("study/study.json").write_text('{"format_version": 1, "runs": []}')
    monkeypatch.setitem(PRESETS, "fast", replace(PRESETS["fast"], settings=PRESETS["fast"].settings | {"lr": 0.5}))
    planned = []
    monkeypatch.setattr("pixelrl.study.ablate.list_runs", lambda jobs, *_: planned.extend(jobs))
    assert "keeps the values that it began with" in cli("ablate", grid, "--out", "study", "--dry-run")[1]
    assert [each.config for each in planned] == [job.config]


def test_a_format_1_study_of_a_gymnasium_task_goes_on_seeing_it_as_it_did(tmp_path):
    Path("study.json").write_text('{"format_version": 1, "runs": []}')
    grid = grid_file(base={"task": "gym:Pendulum-v1"})
    (cell,) = read_grid(grid, read_manifest(tmp_path).presets).cells
    assert (cell.config.images, cell.config.render) == ("all", "own")


def test_a_dry_run_builds_only_a_few_of_many_distinct_runs(cli, monkeypatch):
    monkeypatch.setattr(dry_run, "ALL_ESTIMATES_SECONDS", 0)
    monkeypatch.setattr(dry_run, "make_unwatched_trainer", trainers := Mock(wraps=dry_run.make_unwatched_trainer))
    monkeypatch.setattr(checks, "make_env", environments := Mock(wraps=checks.make_env))
    axes = {"hidden_size": list(range(8, 28)), "lr": [i / 1000 for i in range(1, 11)], "seed": [1, 2, 3]}
    status, text = cli("ablate", grid_file(base=CARTPOLE, grid=axes), "--dry-run")
    assert (
        status == 0
        and "600 of 600 runs" in text
        and text.count(" ~") == 571
        and trainers.call_count == environments.call_count == 1
    )


def test_runs_choose_their_own_renderer(cli, monkeypatch):
    for name in ("MUJOCO_GL", "LP_NUM_THREADS"):
        monkeypatch.delenv(name)
    inherited = []
    monkeypatch.setattr("pixelrl.study.ablate.execute", lambda *_: inherited.extend(os.environ) or [])
    cli("ablate", grid_file(base=CARTPOLE))
    assert inherited and not {"MUJOCO_GL", "LP_NUM_THREADS", "MUJOCO_EGL_DEVICE_ID"} & set(inherited)


def test_runs_share_a_card_that_the_parent_leaves_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(total_memory=24 * 10**9))
    monkeypatch.setattr("pixelrl.backend.devices.fault_of", None)  # whatever computes on a card goes through this
    monkeypatch.setattr(executors, "memory_limit", lambda: 64 * 10**9)
    jobs = plan(read_grid(grid_file(grid={"seed": list(range(20))})), tmp_path)
    checks.check_jobs(jobs, local=True)
    for cores, workers in ((4, 4), (32, 5)):
        monkeypatch.setattr(executors, "usable_cores", lambda cores=cores: cores)
        assert executors.local_workers(jobs, executors.Resources()) == workers
    assert [executors.ray_device(jobs[0], executors.Resources(gpus=gpus)) for gpus in (0, 0.5)] == ["cpu", "auto"]


# On a busy machine, a run could otherwise end before the test gets its turn to kill.
WAITS_FOR_THE_KILL = """
import pathlib, time

class Waiting:
    def __call__(self, stacks, rng):
        while not pathlib.Path("killed").exists() and any(pathlib.Path("study").rglob("manifest-*.json")):
            time.sleep(0.05)
        return stacks
"""


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_after_a_kill_of_ablate_its_worker_saves_and_the_next_goes_on(cli):
    Path("waiting.py").write_text(WAITS_FOR_THE_KILL)
    settings = LONG | {"aug": "waiting:Waiting"}
    parent = subprocess.Popen([*PIXELRL, "ablate", grid_file(base=settings), "--out", "study"])
    wait_for_checkpoint()
    parent.kill()
    parent.wait()
    Path("killed").touch()
    status, text = cli("ablate", "grid.yaml", "--out", "study")
    assert status == 0, text
    assert_was_cut_and_ended_the_same(settings)


SWALLOWS_AN_EXIT = """
import pathlib, time

class Stubborn:
    def __init__(self):
        try:
            pathlib.Path("swallowing").touch(exist_ok=False)  # so only the first one waits
            while True:
                time.sleep(0.01)
        except BaseException:
            pass

    def __call__(self, stacks, rng):
        return stacks
"""
VERY_LONG = CARTPOLE | {"frames": 100_000}


def stopped_workers_status(base, is_time_to_stop):
    (job,) = plan(read_grid(grid_file(base=base)), Path("study").absolute())
    job.prepare()
    with executors.local([job], executors.Resources(), Path("study")) as (handle,):
        while not is_time_to_stop(handle) and not handle.done():
            time.sleep(0.01)
    return str(handle.exception())


def test_a_worker_that_starts_just_after_ablate_stops_is_stopped_too(monkeypatch):
    start = subprocess.Popen.__init__
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *args, **more: time.sleep(0.5) or start(*args, **more))
    assert stopped_workers_status(VERY_LONG, lambda handle: handle.running()) in ("exit status 143", "exit status -15")


def test_a_worker_stops_although_a_library_swallows_its_first_exit():
    Path("stubborn.py").write_text(SWALLOWS_AN_EXIT)
    base = VERY_LONG | {"aug": "stubborn:Stubborn"}
    assert stopped_workers_status(base, lambda _: Path("swallowing").exists()) == "exit status 143"


def test_a_running_job_shows_its_frames_and_score(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(watching, "SECONDS_BETWEEN_LINES", 0)
    jobs = plan(read_grid(grid_file(base={"frames": 4000}, grid={"seed": [1, 2]})), tmp_path)
    for job in jobs:
        job.prepare()
        os.utime(job.folder / "job.yaml", (0, 0))
    watch = watching.Watch(jobs, progress_bar())
    jobs[0].log.touch()
    (jobs[0].folder / "train.csv").write_text("frames\n1000\n")
    (jobs[0].folder / "eval.csv").write_text("frames,return_mean\n1000,123.45\n")
    watch.show(jobs)
    assert capsys.readouterr().err.splitlines() == [
        "2 runs to go, in about 0 minutes.",
        "  cartpole-swingup, default, seed 1: score 123.5, at 1,000 of 4,000 frames",
    ]
