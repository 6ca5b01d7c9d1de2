"""Slurm's commands here are scripts that tell a job's story. submitit is real."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest
from helpers import grid_file

from pixelrl.errors import InputError
from pixelrl.study import executors, lease, slurm
from pixelrl.study.executors import Resources
from pixelrl.study.grid import read_grid
from pixelrl.study.jobs import plan

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="shell scripts")
SCRIPTS = {
    "srun": "",
    "sbatch": 'cp "$1" submitted; echo Submitted batch job 7',
    "squeue": "read state < state; case $state in DOWN) exit 1;; GONE) ;; *) echo 7_0 $state;; esac; echo 7_1 RUNNING",
    "scancel": 'echo "$@" >> cancelled',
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
    assert Path("cancelled").read_text().split() == ["7_1", "7_0"]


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


COUNTING_SBATCH = """
number=$(( $(cat count) + 1 )); echo $number > count; cp "$1" submitted-$number
[ ! -e refuses-$number ] || { echo QOSMaxSubmitJobPerUserLimit >&2; exit 1; }
echo Submitted batch job $number
"""


def seeds_on_a_cluster(seeds, config):
    Path("count").write_text("0")
    Path("bin/cat").symlink_to(shutil.which("cat", path=os.defpath))
    for name, script in {"sbatch": COUNTING_SBATCH, "scontrol": f"echo '{config}'"}.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    return plan(read_grid(grid_file(grid={"seed": list(range(seeds))})), Path.cwd())


@pytest.mark.parametrize(
    ("config", "workers", "asked"),
    [
        ("MaxArraySize = 1001", None, ["0-4%5"]),
        ("MaxArraySize = 3", None, ["0-2%3", "0-1%2"]),
        ("MaxArraySize = 9\nSchedulerParameters = max_array_tasks=3", 2, ["0-2%2", "0-1%2 afterany:1"]),
        ("MaxArraySize = 0", 2, ["", "", "afterany:1", "afterany:2", "afterany:3"]),
    ],
)
def test_a_grid_goes_in_arrays_that_fit_and_keeps_to_its_workers(jobs, tmp_path, config, workers, asked):
    with executors.slurm(seeds_on_a_cluster(5, config), Resources(workers=workers), tmp_path) as handles:
        assert len({handle.job.job_id for handle in handles}) == 5
    scripts = [path.read_text() for path in sorted(Path().glob("submitted-*"))]
    assert [" ".join(re.findall(r"--(?:array|dependency)=(\S+)", script)) for script in scripts] == asked


def test_no_job_is_left_behind_when_slurm_refuses_a_later_array(jobs, tmp_path):
    Path("refuses-2").touch()
    submitting = executors.slurm(seeds_on_a_cluster(4, "MaxArraySize = 2"), Resources(), tmp_path)
    with pytest.raises(InputError, match=r"only the first 2.*QOSMaxSubmitJobPerUserLimit"), submitting:
        pass
    assert Path("cancelled").read_text().split() == ["1_1", "1_0"]


@pytest.mark.parametrize(("asked", "reserved"), [(0, 0), (0.25, 0.25), (1.5, 2), (1e-6, 1e-4)])
def test_ray_is_asked_for_a_number_of_gpus_that_it_accepts(jobs, asked, reserved):
    assert executors.ray_needs(jobs[0], Resources(gpus=asked), [{"CPU": 4}])[1]["GPU"] == reserved


HOLDER = """
import os, signal, sys
from pathlib import Path
from pixelrl.study import lease

lease.LEASE_SECONDS = 0.5
sys.setswitchinterval(60)  # so that the write comes before the next renewal
with lease.leased(Path()):
    os.kill(os.getpid(), signal.SIGSTOP)
    open("checkpoint", "w")
"""


def test_a_worker_that_was_out_of_touch_gives_way_to_the_one_that_has_taken_its_run(monkeypatch, capsys):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.5)
    with subprocess.Popen([sys.executable, "-c", HOLDER], stderr=PIPE, text=True) as holder:
        assert os.WIFSTOPPED(os.waitpid(holder.pid, os.WUNTRACED)[1])
        with lease.leased(Path()):
            holder.send_signal(signal.SIGCONT)
            assert holder.wait(60) == 1 and "stops without saving" in holder.stderr.read()
    assert "Another worker has this run" in capsys.readouterr().err and not Path("checkpoint").exists()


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
