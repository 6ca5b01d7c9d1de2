"""Slurm's commands here are scripts that tell a job's story. submitit is real."""

import shutil
import sys
from pathlib import Path

import pytest
from toys import grid_file

from pixelrl.study import executors, slurm
from pixelrl.study.executors import Resources
from pixelrl.study.grid import read_grid
from pixelrl.study.jobs import plan

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="shell scripts")
SCRIPTS = {
    "srun": "",
    "sbatch": 'cp "$1" submitted; echo Submitted batch job 7',
    "squeue": "read state < state; case $state in DOWN) exit 1;; GONE) ;; *) echo 7_0 $state;; esac; echo 7_1 RUNNING",
    "scancel": 'echo "$1" >> cancelled',
    "sacct": "echo 'JobID|State|NodeList'; echo '7_0|OUT_OF_MEMORY|node'",
}


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    Path("bin").mkdir()
    Path("bin/cp").symlink_to(shutil.which("cp"))
    for name, script in SCRIPTS.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(slurm, "SECONDS_BETWEEN_LOOKS", 0)
    return plan(read_grid(grid_file(base={"preset": "standard"}, grid={"seed": [1, 2]})), tmp_path)


def done_after_each(handle, states):
    answers = []
    for state in states.split():
        Path("state").write_text(state + "\n")
        answers.append(handle.done())
    return answers


@pytest.mark.parametrize("states", ["SUSPENDED SUSPENDED", "PREEMPTED PENDING REQUEUE_HOLD", "GONE DOWN DOWN RUNNING"])
def test_a_job_that_may_go_on_is_waited_for_and_cancelled_with_the_study(jobs, tmp_path, states):
    with executors.slurm(jobs, Resources(), tmp_path) as (handle, _):
        assert not any(done_after_each(handle, states))
    assert Path("cancelled").read_text().split() == ["7_0", "7_1"]


@pytest.mark.parametrize(
    ("states", "accounting", "cause"),
    [
        ("RUNNING PREEMPTED PREEMPTED", False, "PREEMPTED"),
        ("RUNNING OUT_OF_MEMORY GONE", False, "OUT_OF_MEMORY. Give more --memory-gb."),
        ("RUNNING GONE GONE", False, "gone from the queue"),
        ("RUNNING GONE GONE", True, "OUT_OF_MEMORY"),
    ],
)
def test_a_job_that_slurm_has_killed_fails_with_the_cause(jobs, tmp_path, states, accounting, cause):
    if not accounting:
        Path("bin/sacct").unlink()
    with executors.slurm(jobs, Resources(), tmp_path) as (handle, other):
        assert done_after_each(handle, states) == [False, False, True] and not other.done()
        assert cause in jobs[0].mark_failed(handle.exception())
    assert Path("cancelled").read_text().split() == ["7_1"]


def test_a_run_that_would_take_all_cores_asks_for_a_number_and_for_memory(jobs, tmp_path):
    assert jobs[0].config.threads == 0
    with executors.slurm(jobs, Resources(), tmp_path):
        assert "--cpus-per-task=4" in Path("submitted").read_text()
    for cores, threads in ((64, 4), (2, 2)):
        own_threads, needs = executors.ray_needs(jobs[0], Resources(), [{"CPU": cores}, {}])
        assert own_threads == needs["CPU"] == threads and needs["memory"] > executors.memory(jobs)


@pytest.mark.parametrize("flags", ["--gpus 1", "--memory-gb 4", "--executor ray --minutes 5"])
def test_a_flag_of_another_executor_is_refused(cli, flags):
    status, text = cli("ablate", grid_file(), *flags.split())
    assert status == 2 and "is for --executor slurm" in text
