"""Run a study on Ray across two hosts, cut one off, and check that no run is lost or trained twice at once.

The hosts are network namespaces on this machine, with no route to anywhere else. It needs Linux, root and iproute2.

    python scripts/check_ray_hosts.py [SCENARIO ...]
"""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path

import psutil
from safetensors.numpy import load_file

from pixelrl.storage.run_folder import find_runs

ADDRESSES = {"head": "10.77.0.1", "node": "10.77.0.2"}
HEAD = f"{ADDRESSES['head']}:6379"
RAY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
# Ray then starts a lost node's run again within seconds, while the old worker is alive. By default it takes minutes.
RAY |= {"RAY_health_check_period_ms": "1000", "RAY_health_check_timeout_ms": "3000"}
RAY |= {"RAY_grpc_client_keepalive_time_ms": "5000", "RAY_grpc_client_keepalive_timeout_ms": "10000"}
RAY |= {"RAY_gcs_rpc_server_reconnect_timeout_s": "20"}
GRID = """
base: {task: cartpole-swingup, frames: 4000, warmup-frames: 200, max-episode-frames: 120, action-repeat: 4, threads: 1,
       batch-size: 8, updates-per-step: 0.25, eval-episodes: 1, checkpoint-every: 200, aug: "witness:Witness"}
grid: {seed: [1, 2]}
"""
WITNESS = '''
import os, time

class Witness:
    """An augmentation that changes nothing. It notes which process trains, and slows the node's run."""

    def __call__(self, stacks, rng):
        if len(stacks) >= 8 and "HOST" in os.environ:
            with open("updates", "a") as file:
                print(os.environ["HOST"], os.getpid(), file=file)
            time.sleep(1 if os.environ["HOST"] == "node" else 0.02)
        return stacks
'''
# Some shared file systems keep each host's locks to itself, as NFS does with nolock, and Lustre with localflock.
LOCAL_LOCKS = "import fcntl; fcntl.flock = lambda *arguments: None"


def namespace(host):
    return f"pixelrl-{host}-{os.getpid()}"


def ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


def start_on(host, command, log, **variables):
    variables |= {"HOST": host, "RAY_TMPDIR": str(Path(host).absolute()), **RAY}
    with open(log, "a") as file:
        command = ["ip", "netns", "exec", namespace(host), sys.executable, "-m", *command.split()]
        return subprocess.Popen(command, env=os.environ | variables, stdout=file, stderr=file)


def remove(host):
    while pids := ip("netns", "pids", namespace(host)).split():
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        time.sleep(0.2)
    ip("netns", "delete", namespace(host))


@contextmanager
def cluster(local_locks):
    with ExitStack() as cleanup:
        for host in ADDRESSES:
            ip("netns", "add", namespace(host))
            cleanup.callback(remove, host)
        ip("-n", namespace("head"), "link", "add", "wire", "type", "veth", "peer", "wire", "netns", namespace("node"))
        for host, address in ADDRESSES.items():
            ip("-n", namespace(host), "address", "add", f"{address}/24", "dev", "wire")
            for link in ("lo", "wire"):
                ip("-n", namespace(host), "link", "set", link, "up")
        for host, address in ADDRESSES.items():
            Path(host).mkdir()
            if local_locks and host == "node":
                Path(host, "sitecustomize.py").write_text(LOCAL_LOCKS)
            role = "--head --include-dashboard=false" if host == "head" else f"--address={HEAD}"
            offered = "--num-cpus=1 --memory=4000000000 --object-store-memory=100000000"
            path = os.pathsep.join([str(Path(host).absolute()), os.environ.get("PYTHONPATH", "")])
            command = f"ray.scripts.scripts start {role} --node-ip-address={address} {offered}"
            assert start_on(host, command, "ray.txt", PYTHONPATH=path).wait() == 0, Path("ray.txt").read_text()
        yield


def updates():
    """The host and the process of each update so far."""
    return [tuple(line.split()) for line in Path("updates").read_text().splitlines()]


def ablate_until_the_node_has_saved(on="head"):
    study = start_on(on, f"pixelrl ablate grid.yaml --out study --executor ray --address {HEAD}", "said.txt")
    while sum(host == "node" for host, _ in updates()) < 30:
        assert study.poll() is None, Path("said.txt").read_text()
        time.sleep(0.5)
    return study, next(int(pid) for host, pid in updates() if host == "node")


def cut_the_wire():
    ip("-n", namespace("node"), "link", "set", "wire", "down")


def ablate_here(out):
    subprocess.run([sys.executable, "-m", "pixelrl", "ablate", "grid.yaml", "--out", out], check=True)


def check_against_whole_runs():
    ablate_here("whole")
    for policy in Path("whole").rglob("policy.safetensors"):
        whole, cut = load_file(policy), load_file("study" / policy.relative_to("whole"))
        assert all((whole[name] == cut[name]).all() for name in whole), f"{policy} has other weights."


def check(study):
    status = study.wait(timeout=600)
    print(said := Path("said.txt").read_text())
    turns = [process for process, _ in groupby(updates())]
    *_, heir = dict.fromkeys(process for process in turns if process[0] == "head")
    assert all(host == "head" for host, _ in turns[turns.index(heir) :]), "Two processes trained one run at once."
    assert status == 0 and f"lost the node {ADDRESSES['node']}" in said
    assert sum("Resuming at" in log.read_text() for log in Path("study").rglob("log.txt")) == 1
    check_against_whole_runs()


def cut_off(local_locks=False):
    """The node loses the head, but still reaches the files, and its worker trains on."""
    with cluster(local_locks):
        study, _ = ablate_until_the_node_has_saved()
        cut_the_wire()
        check(study)


def cut_off_with_local_locks():
    cut_off(local_locks=True)


def frozen():
    """The node's worker hangs, as it does when its files are out of reach, and wakes once another has its run."""
    with cluster(local_locks=True):
        study, pid = ablate_until_the_node_has_saved()
        node = [psutil.Process(int(each)) for each in ip("netns", "pids", namespace("node")).split()]
        for process in node:
            process.suspend()
        cut_the_wire()
        while len({process for process in updates() if process[0] == "head"}) < 2:
            assert study.poll() is None, Path("said.txt").read_text()
            time.sleep(0.2)
        psutil.Process(pid).resume()
        check(study)


def head_lost():
    """`ablate` itself is on the node that is cut off. It ends, and the same grid goes on from there."""
    with cluster(local_locks=False):
        study, _ = ablate_until_the_node_has_saved(on="node")
        cut_the_wire()
        status = study.wait(timeout=600)
        print(said := Path("said.txt").read_text())
        assert status and "Traceback" not in said
    ablate_here("study")
    check_against_whole_runs()


def interrupted():
    """Ctrl-C stops `ablate`, and the run on the other host saves before it ends."""
    with cluster(local_locks=False):
        study, pid = ablate_until_the_node_has_saved()
        study.send_signal(signal.SIGINT)
        assert study.wait(timeout=120) == 128 + signal.SIGINT, Path("said.txt").read_text()
        assert not psutil.wait_procs([psutil.Process(pid)] if psutil.pid_exists(pid) else [], timeout=30)[1]
        for run in find_runs(Path("study")):
            assert run.finished(run.config().frames) or "Saved at" in (run / "log.txt").read_text()


if __name__ == "__main__":
    scenarios = {each.__name__: each for each in (cut_off, cut_off_with_local_locks, frozen, head_lost, interrupted)}
    for name in sys.argv[1:] or scenarios:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            Path("grid.yaml").write_text(GRID)
            Path("witness.py").write_text(WITNESS)
            Path("updates").touch()
            scenarios[name]()
            print(f"{name}: passed")
