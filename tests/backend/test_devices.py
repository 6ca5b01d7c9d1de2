"""The ways to a GPU, as far as a machine without one can follow them. test_cuda.py has the rest."""

import multiprocessing
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest
import torch
from helpers import CARTPOLE, TINY, flags, toy_agent

import pixelrl
from pixelrl.agents.update import Updater
from pixelrl.backend import devices
from pixelrl.backend.compute import Compute, choose_compute
from pixelrl.backend.process import torch_threads
from pixelrl.backend.tape import Tape
from pixelrl.backend.transfer import CPU
from pixelrl.build import device_trial
from pixelrl.build.agent import make_agent
from pixelrl.build.rehearsal import made_up_batch, make_rehearsed_agent
from pixelrl.bundle import each
from pixelrl.settings.agents import AGENTS
from pixelrl.settings.resolve import resolve
from pixelrl.spec import PartSpec
from pixelrl.support.streams import Streams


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


def test_what_fails_to_compile_is_done_without(cli, monkeypatch):
    def fail(*_):
        raise RuntimeError("Python.h: No such file or directory")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: fail)
    status, text = cli("train", *flags(CARTPOLE), "--compile", "on")
    assert status == 0 and "neither compiled nor recorded" in text and "Python.h" in text
    assert "by C++ operations and PyTorch: " in text


@pytest.mark.parametrize("name", AGENTS)
def test_every_weight_and_moment_is_aligned(name):
    tensors = toy_agent(name, actuators=3).networks.tensors()
    assert all(tensors[key].data_ptr() % 64 == 0 for key in tensors if not key.startswith(("held_noise", "drift")))


def test_doctor_makes_an_update(cli, monkeypatch):
    assert "an update   works, by C++ operations" in cli("doctor", "--device", "cpu")[1]
    monkeypatch.setattr("pixelrl.agents.tqc.TQC.judge", lambda agent, quantiles: quantiles.mean() * torch.nan)
    status, text = cli("doctor", "--device", "cpu")
    assert status == 1 and "gave NaN" in text


def test_evaluation_takes_one_thread(cli, monkeypatch):
    seen = []
    monkeypatch.setattr("pixelrl.envs.episodes.team_reward", lambda step: seen.append(torch.get_num_threads()) or 0.0)
    assert cli("train", *flags(CARTPOLE | {"threads": 2, "compile": "off", "frames": 40, "warmup_frames": 4}))[0] == 0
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
    import_module("torch._dynamo")  # which must note torch's own functions, and not the stand-ins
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
    assert all(value.is_meta for value in agent.update(made_up_batch(plain.config, agent, 4), 0).values())
    features = agent.policy.features(each(lambda part: torch.from_numpy(part[None]).to("meta"), agent.spec.blank()))
    assert agent.explore(features, torch.zeros(1, agent.spec.action_size, device="meta")).is_meta
    on_host = {name for name, tensor in agent.networks.tensors().items() if not tensor.is_meta}
    assert on_host <= {"held_noise.noise", "held_noise.steps_left", "drift"}


def test_the_compiler_is_told_that_backward_passes_run_outside_autocast(monkeypatch):
    from torch._functorch import config

    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    assert Compute(torch.device("cpu"), compiles=True).compiled(lambda: config.backward_pass_autocast)() == "off"


def test_float32_convolutions_on_a_card_are_not_tf32(monkeypatch):
    monkeypatch.setattr("pixelrl.backend.compute.choose_device", torch.device)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    with torch.backends.cudnn.flags(allow_tf32=True):
        choose_compute(resolve({"device": "cuda", "precision": "float32"}).machine)
        assert not torch.backends.cudnn.allow_tf32


@pytest.fixture
def card(monkeypatch):
    """The CPU under another name stands in for a card. It computes in bfloat16, and records."""

    class Card:
        type = "cuda"

    class OnCard(Compute):
        make_player = Tape

    def rehearsed(config, spec, size, compute, streams):
        return make_rehearsed_agent(config, spec, size, OnCard(CPU, torch.bfloat16, records=True), streams)

    def trial(settings):
        agent, compute = toy_agent(**settings), Compute(Card())
        return device_trial.proven_or_the_cpu(agent.config, agent.spec, agent.policy.input_size, compute) is compute

    monkeypatch.setattr(device_trial, "make_rehearsed_agent", rehearsed)
    return trial


@pytest.mark.parametrize("agent", AGENTS)
def test_auto_keeps_a_card_whose_updates_differ_only_by_rounding(card, agent):
    assert card({"agent": agent, "batch_size": 32})


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda usual, call: 1 / 0, "division by zero"),
        (lambda usual, call: (out := usual(call))._replace(values=2 * out.values), "loss is"),
        (lambda usual, call: (out := usual(call))._replace(values=out.values * torch.nan), "is nan"),
    ],
)
def test_auto_leaves_a_card_whose_updates_fail_or_differ(card, fault, said, monkeypatch, capsys):
    learn = Updater._learn_from

    def on_the_card(updater, batch, frames):
        usual = partial(learn, updater, batch)
        return fault(usual, frames) if updater.compute.dtype == torch.bfloat16 else usual(frames)

    monkeypatch.setattr(Updater, "_learn_from", on_the_card)
    assert not card({})
    assert said in (text := capsys.readouterr().err) and "Going on with the CPU" in text
