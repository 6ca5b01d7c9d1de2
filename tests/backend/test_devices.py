"""The ways to a GPU, as far as a machine without one can follow them. test_cuda.py has the rest."""

import multiprocessing
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from toys import CARTPOLE, TINY, flags, toy_agent

import pixelrl
from pixelrl.backend import devices
from pixelrl.backend.compute import Compute
from pixelrl.backend.cuda_graph import EAGER_CALLS, Captured
from pixelrl.backend.process import torch_threads
from pixelrl.backend.recording import Replayed, Tape
from pixelrl.build.agent import make_agent
from pixelrl.bundle import each
from pixelrl.settings.agents import AGENTS
from pixelrl.spec import PartSpec
from pixelrl.support.streams import Streams
from pixelrl.training.trial import made_up_batch


@pytest.fixture
def old_card(monkeypatch):
    ones = torch.ones

    def failing(*shape, device=None):
        if str(device).startswith("cuda"):
            raise RuntimeError("CUDA error: no kernel image is available\nand a page of advice")
        return ones(*shape, device=device)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", failing)


def test_auto_leaves_a_card_that_cannot_compute_and_says_why(old_card, capsys):
    assert devices.choose_device("auto").type == "cpu"
    said = capsys.readouterr().err
    assert "no kernel image" in said and "Going on with the CPU" in said and "page of advice" not in said
    with pytest.raises(pixelrl.InputError, match=r"no kernel image.*--device cpu"):
        devices.choose_device("cuda")


def test_mps_is_only_taken_when_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (devices.named_device("auto"), devices.named_device("mps")) == ("cpu", "mps")


def test_bfloat16_is_asked_of_the_card_in_use(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: [(7, 0), (8, 6)][device.index])
    assert [devices.has_bfloat16(torch.device("cuda", index)) for index in (0, 1)] == [False, True]


@pytest.mark.parametrize(
    ("broken", "choice", "left_out"),
    [((torch, "compile"), "on", "torch.compile"), ((Replayed, "_record"), "auto", "replays")],
)
def test_what_fails_to_compile_or_record_is_done_without(cli, monkeypatch, broken, choice, left_out):
    def fail(*_):
        raise RuntimeError("Python.h: No such file or directory")

    monkeypatch.setattr(*broken, (lambda *_, **__: fail) if choice == "on" else fail)
    status, text = cli("train", *flags(CARTPOLE), "--compile", choice)
    assert status == 0 and f"Updates run without {left_out}" in text and "Python.h" in text
    assert "by C++ operations and PyTorch: " in text


@pytest.mark.parametrize("name", AGENTS)
def test_every_weight_and_moment_is_aligned(name):
    assert all(tensor.data_ptr() % 64 == 0 for tensor in toy_agent(name, actuators=3).networks.tensors().values())


def test_doctor_makes_an_update(cli, monkeypatch):
    assert "an update   works, by C++ operations" in cli("doctor", "--device", "cpu")[1]
    monkeypatch.setattr("pixelrl.agents.tqc.TQC.judge", lambda agent, quantiles: quantiles.mean() * torch.nan)
    status, text = cli("doctor", "--device", "cpu")
    assert status == 1 and "gave NaN" in text


def test_evaluation_takes_one_thread(cli, monkeypatch):
    seen = []
    monkeypatch.setattr("pixelrl.envs.episodes.team_reward", lambda step: seen.append(torch.get_num_threads()) or 0.0)
    assert cli("train", *flags(CARTPOLE | {"threads": 2, "compile": "off", "frames": 8}))[0] == 0
    assert set(seen) == {1}


@pytest.mark.skipif(sys.platform != "linux", reason="asks GNU's OpenMP")
def test_pytorchs_threads_do_not_spin_while_they_wait(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY")
    monkeypatch.setenv("OMP_DISPLAY_ENV", "verbose")
    said = subprocess.run([sys.executable, "-c", "import pixelrl, torch"], capture_output=True, text=True).stderr
    assert "GOMP_SPINCOUNT = '0'" in said


@pytest.mark.skipif(sys.platform != "linux", reason="only there is forking safe at all")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_trains_after_its_parent_has_used_two_threads():
    settings = TINY | {"task": "gym:toys:Spot-v0", "frames": 30, "warmup_frames": 10, "threads": 2, "compile": "off"}
    with torch_threads(2):
        torch.ones(10**6).exp().sum()  # starts OpenMP's threads
        child = multiprocessing.get_context("fork").Process(target=pixelrl.train, kwargs=settings | {"out": "child"})
        child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0 and Path("child/policy.safetensors").exists()


@pytest.mark.parametrize(
    "settings",
    [
        *({"agent": name} for name in AGENTS),
        {"preset": "drq", "auxiliary": "curl", "agent": "sac"},
        {"spec": {"parts": (PartSpec("camera", (16, 16, 3)), PartSpec("joints", (2,)))}},
    ],
    ids=str,
)
def test_an_update_keeps_to_its_device(settings, monkeypatch):
    """The meta device holds no values, and refuses to mix with the CPU as a GPU does."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device: False)
    monkeypatch.setattr("pixelrl.agents.ppo.advantages", lambda errors, decay: errors)  # which reads values on purpose
    monkeypatch.setattr(
        torch,
        "_fused_adam_",
        lambda weights, *lists, lr, **_: [torch.stack([lr, *map(torch.sum, some)]) for some in (weights, *lists)],
    )
    plain = toy_agent(actuators=2, **settings)
    agent = make_agent(plain.config, plain.spec, plain.policy.input_size, Compute(torch.device("meta")), Streams(0))
    assert all(value.is_meta for value in agent.update(made_up_batch(agent, 4), 0).values())
    features = agent.policy.features(each(lambda part: torch.from_numpy(part[None]).to("meta"), agent.spec.blank()))
    assert agent.explore(features, agent.exploration_noise(0)).is_meta
    assert all(tensor.is_meta for tensor in agent.networks.tensors().values())


def test_a_cuda_graph_is_captured_once_after_eager_calls_and_then_replayed_on_new_inputs(monkeypatch):
    """A tape stands in for the graph."""
    tape, calls = Tape(), []
    graph = SimpleNamespace(replay=lambda: [call() for call in tape.calls])
    stream = SimpleNamespace(wait_stream=lambda other: None)
    stand_ins = {"CUDAGraph": graph, "graph": tape, "Stream": stream, "current_stream": stream, "stream": nullcontext()}
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, stand_in=stand_in, **__: stand_in)
    captured = Captured(lambda values, absent: calls.append(absent) or 2 * values)
    assert [captured(torch.tensor(value), None).item() for value in range(7)] == list(range(0, 14, 2))
    assert calls == [None] * (EAGER_CALLS + 1)
