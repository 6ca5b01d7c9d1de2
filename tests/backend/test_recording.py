"""A recorded call does what its Python says, whatever that Python reads."""

import itertools
import random
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch import nn
from twins import kernels

from pixelrl.backend import recording
from pixelrl.backend.cuda_graph import EAGER_CALLS, CudaGraph
from pixelrl.backend.recording import Recording
from pixelrl.backend.tape import Tape
from pixelrl.bundle import Bundle

FACTOR = 1
SLOWER = "runs at every call"


def on_tape(function):
    return Recording(function, Tape())


class Holder:
    shared = 1

    def __init__(self):
        self.own, self.table, self.array = 1, {"a": [1]}, np.ones(1)
        self.layer, self.tensor = nn.Hardtanh(-1, 1), torch.ones(())

    def helper(self):
        return 1

    def __call__(self, values):
        factor = self.own * self.shared * self.table["a"][0] * float(self.array[0]) * FACTOR * self.helper()
        return self.layer(values) * factor * getattr(self, "late", 1) * self.tensor


CHANGES = {
    "an attribute": lambda holder, patch: patch.setattr(holder, "own", -1),
    "a class's attribute": lambda holder, patch: patch.setattr(Holder, "shared", -1),
    "an attribute that hides its class's": lambda holder, patch: setattr(holder, "shared", -1),
    "a new attribute": lambda holder, patch: setattr(holder, "late", -1),
    "a nested item": lambda holder, patch: holder.table["a"].insert(0, -1),
    "an array": lambda holder, patch: holder.array.fill(-1),
    "a global": lambda holder, patch: patch.setitem(globals(), "FACTOR", -1),
    "a method": lambda holder, patch: patch.setattr(Holder, "helper", lambda _: -1),
    "a layer's option": lambda holder, patch: vars(holder.layer).update(min_val=-2, max_val=-1),
    "another tensor": lambda holder, patch: setattr(holder, "tensor", -torch.ones(())),
    "a tensor's memory": lambda holder, patch: setattr(holder.tensor, "data", -torch.ones(())),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_late_change_takes_effect_at_the_very_next_call(change, monkeypatch, capsys):
    recorded = on_tape(holder := Holder())
    assert [recorded(torch.ones(1)).item() for _ in range(9)] == [1] * 9 and recorded.player
    CHANGES[change](holder, monkeypatch)
    assert [recorded(torch.ones(1)).item() for _ in range(2)] == [-1, -1]
    assert capsys.readouterr().err.count(SLOWER) == 1


def test_what_changes_nothing_keeps_the_recording(capsys):
    recorded = on_tape(holder := Holder())
    for call in range(1, 9):
        holder.own, holder.unread = 1000 / 1000, call
        holder.tensor.fill_(call)
        assert recorded(torch.ones(1)) == call
    assert recorded.player and not capsys.readouterr().err


def test_a_counter_of_its_own_that_matters_once_in_a_hundred_calls():
    count = 0

    def function(values):
        nonlocal count
        count += 1
        return values * 0 if count % 100 == 50 else values

    recorded = on_tape(function)
    assert [call for call in range(1, 200) if not recorded(torch.ones(1))] == [50, 150]


RNG, COUNT = np.random.default_rng(0), itertools.count()


def importing(values):
    from time import perf_counter

    return values * (perf_counter() > 0)


@pytest.mark.parametrize(
    "function",
    [
        lambda values: values * (time.time() > 0),
        lambda values: values * (random.uniform(1, 2) > 0),
        lambda values: values * (np.random.rand() < 2),
        lambda values: values * (RNG.random() < 2),
        lambda values: values * (next(COUNT) >= 0),
        lambda values: values * (not Path("stop").exists()),
        lambda values: print() or values,
        importing,
        lambda values: values if values.sum() > 0 else -values,
        lambda values: values[values > 0],
        lambda values: values * values.tolist()[0],
        lambda values: torch.from_numpy(values.numpy() * 1),
    ],
)
def test_what_could_change_unseen_is_never_recorded(function, capsys):
    recorded = on_tape(function)
    assert [recorded(torch.ones(1)).item() for _ in range(3)] == [1] * 3
    assert not recorded.player and capsys.readouterr().err.count(SLOWER) == 1


def test_pytorchs_random_numbers_and_numpys_arithmetic_are_recorded():
    recorded = on_tape(lambda values: torch.rand_like(values) * np.sqrt(np.prod([2, 2])))
    assert len({recorded(torch.ones(1)).item() for _ in range(8)}) == 8 and recorded.player


def test_a_tensor_made_from_numbers_starts_anew_at_each_call():
    recorded = on_tape(lambda values: torch.tensor([1.0]).add_(values))
    assert [recorded(torch.ones(1)).item() for _ in range(6)] == [2] * 6 and recorded.player


def test_a_large_computation_is_not_kept_on_a_tape(capsys):
    recorded = on_tape(lambda values: values.repeat(recording.LARGEST_TAPE_BYTES // 4 + 1)[-1])
    assert recorded(torch.ones(1)) == 1 and not recorded.player and not capsys.readouterr().err


def test_a_copy_that_looks_like_a_view_is_recorded_and_so_is_a_bundle():
    recorded = on_tape(torch.inference_mode()(lambda parts: parts["a"].T.reshape(-1).double()))
    sums = [recorded(Bundle({"a": step * torch.eye(2)})).sum().item() for step in range(6)]
    assert sums == [0, 2, 4, 6, 8, 10] and recorded.player


SIMPLE = [
    lambda a, b: (a + b) * 0.1 - 3 / a.T.T / 7,
    lambda a, b: 1 - a / b[0] + b[:, :1] * -a,
    lambda a, b: torch.stack([a.T.clone(), b.T[None].mean(0)], dim=-1),
    lambda a, b: torch.cat([a[:, ::2], b * 1e-41], dim=1),
    lambda a, b: torch.add(a, b, alpha=0.3) + torch.div(a, b, rounding_mode="floor") + a.sum() * (b > 0) + a.mean(0),
    lambda a, b: torch.cat([a.long(), b]).double() * 0.1,
]


@pytest.mark.parametrize("function", SIMPLE)
def test_arithmetic_that_the_cpp_takes_over_has_pytorchs_bits(function):
    recorded = Recording(function, tape := Tape(kernels().exact))
    for inputs in torch.randn(8, 2, 5, 7, generator=torch.Generator().manual_seed(0)):
        assert torch.equal(recorded(*inputs), function(*inputs))
    assert recorded.player and (len(tape.calls) == 1) == (function in SIMPLE[1:4])


@pytest.fixture
def cuda(monkeypatch):
    """A tape stands in for the graph."""
    tape, stream = Tape(), SimpleNamespace(wait_stream=lambda other: None)
    graph = SimpleNamespace(replay=Mock(side_effect=lambda: [call() for call in tape.calls]))
    stand_ins = {"CUDAGraph": graph, "graph": tape, "Stream": stream, "current_stream": stream}
    for name, stand_in in (stand_ins | {"stream": nullcontext(), "current_device": 0}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, stand_in=stand_in, **__: stand_in)
    monkeypatch.setattr(torch.cuda, "default_generators", [Mock()])
    return graph


def test_a_cuda_graph_is_played_on_new_inputs_until_the_python_would_differ(cuda):
    recorded = Recording(holder := Holder(), CudaGraph())
    assert [recorded(torch.tensor(value / 16)).item() * 16 for value in range(9)] == list(range(9))
    assert cuda.replay.call_count == 9 - 2 - EAGER_CALLS
    holder.own = -1
    assert recorded(torch.ones(())) == -1


def test_after_a_failed_capture_the_calls_go_on_in_python(cuda, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "graph", Mock(side_effect=RuntimeError("not permitted when stream is capturing")))
    recorded = Recording(lambda values: 2 * values, CudaGraph())
    assert [recorded(torch.tensor(value)).item() for value in range(9)] == list(range(0, 18, 2))
    assert capsys.readouterr().err.count("could not capture") == 1
    (generator,) = torch.cuda.default_generators
    generator.graphsafe_set_state.assert_called_once_with(generator.clone_state())
