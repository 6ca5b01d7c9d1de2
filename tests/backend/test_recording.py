"""Tapes and graphs. tests/agents/test_contracts.py has what they mean for a whole run."""

import runpy
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest
import torch
from helpers import ROOT
from twins import kernels

from pixelrl.backend import recording
from pixelrl.backend.cuda_graph import EAGER_CALLS, CudaGraph
from pixelrl.backend.recording import CHECK_DECLARED_EVERY, Recordings
from pixelrl.backend.tape import Tape
from pixelrl.backend.tested_modules import TESTED
from pixelrl.bundle import Bundle, each
from pixelrl.extend import recordable

SLOWER = "as Python"


class Recorded(Recordings):
    def __init__(self, function, make_player=Tape, state=tuple):
        super().__init__("It runs", make_player, state)
        self.function = function

    def __call__(self, *inputs):
        return self.run("key", self.function, *inputs)


def on_tape(function):
    return Recorded(recordable(function))


def test_todays_modules_are_the_tested_ones():
    now = runpy.run_path(ROOT / "scripts/verify_recordings.py")["fingerprints"]()
    assert now == TESTED, "run scripts/verify_recordings.py"


def test_code_that_declares_nothing_runs_at_every_call(capsys):
    calls = []
    recorded = Recorded(lambda values: calls.append(1) or values)
    assert [recorded(torch.ones(1)).item() for _ in range(60)] == [1] * 60 == calls
    assert capsys.readouterr().err.count("<lambda> is not declared @recordable") == 1


def test_a_declaration_covers_what_its_code_calls_but_not_what_ours_calls_for_it():
    def helper(values):
        return 2 * values

    direct, through_ours = on_tape(lambda values: helper(values)), on_tape(lambda values: each(helper, values))
    for recorded in [direct, through_ours] * 4:
        assert recorded(torch.ones(1)) == 2
    assert direct.playing and not through_ours.playing


def test_declaring_one_wrapped_function_does_not_declare_another():
    recordable(torch.no_grad()(lambda values: values))
    recorded = Recorded(torch.no_grad()(lambda values: -values))
    assert [recorded(torch.ones(1)).item() for _ in range(4)] == [-1] * 4 and not recorded.playing


def test_a_broken_declaration_is_found_and_said_and_the_check_itself_changes_nothing(capsys):
    factor, total = [1], torch.zeros(())
    recorded = Recorded(recordable(lambda values: total.add_(values * factor[0]) * 1), state=lambda: [total])
    assert [recorded(torch.ones(())).item() for _ in range(200)] == list(range(1, 201)) and recorded.playing
    factor[0] = 0
    totals = [recorded(torch.ones(())).item() for _ in range(2 * CHECK_DECLARED_EVERY)]
    assert totals[-1] == totals[CHECK_DECLARED_EVERY - 1] < 200 + CHECK_DECLARED_EVERY
    assert capsys.readouterr().err.count("no longer does what was recorded, and up to 96 calls") == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda values: values if values.sum() > 0 else -values,
        lambda values: values[values > 0],
        lambda values: values * values.tolist()[0] / values,
        lambda values: torch.from_numpy(values.numpy() * 1),
    ],
)
def test_declared_code_that_reads_a_tensors_value_is_never_played(function, capsys):
    recorded = on_tape(function)
    assert [recorded(torch.tensor([value])).item() for value in (1.0, 2, 3, 4, 5)] == [1, 2, 3, 4, 5]
    assert not recorded.playing and capsys.readouterr().err.count(SLOWER) == 1


def test_after_a_disturbance_it_is_recorded_anew():
    factor = [1]
    recorded = on_tape(lambda values: values * factor[0])
    for value in (2, 3):
        recorded.between_calls(partial(factor.insert, 0, value))
        assert [recorded(torch.ones(1)).item() for _ in range(50)] == [value] * 50 and recorded.playing


def test_pytorchs_random_numbers_and_numpys_arithmetic_are_recorded():
    recorded = on_tape(lambda values: torch.rand_like(values) * np.sqrt(np.prod([2, 2])))
    assert len({recorded(torch.ones(1)).item() for _ in range(8)}) == 8 and recorded.playing


def test_a_tensor_made_from_numbers_starts_anew_at_each_call():
    recorded = on_tape(lambda values: torch.tensor([1.0]).add_(values))
    assert [recorded(torch.ones(1)).item() for _ in range(6)] == [2] * 6 and recorded.playing


def test_a_large_computation_is_not_kept_on_a_tape(capsys):
    recorded = on_tape(lambda values: values.repeat(recording.LARGEST_TAPE_BYTES // 4 + 1)[-1])
    assert (
        [recorded(torch.ones(1)) for _ in range(3)] == [1] * 3 and not recorded.playing and not capsys.readouterr().err
    )


def test_a_copy_that_looks_like_a_view_is_recorded_and_so_is_a_bundle():
    recorded = on_tape(torch.inference_mode()(lambda parts: parts["a"].T.reshape(-1).double()))
    sums = [recorded(Bundle({"a": step * torch.eye(2)})).sum().item() for step in range(6)]
    assert sums == [0, 2, 4, 6, 8, 10] and recorded.playing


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
    tape = Tape(kernels().exact)
    recorded = Recorded(recordable(function), lambda: tape)
    for inputs in torch.randn(8, 2, 5, 7, generator=torch.Generator().manual_seed(0)):
        assert torch.equal(recorded(*inputs), function(*inputs))
    assert recorded.playing and (len(tape.calls) == 1) == (function in SIMPLE[1:4])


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


def test_a_cuda_graph_is_played_on_new_inputs(cuda):
    recorded = Recorded(recordable(lambda values: 2 * values), CudaGraph)
    assert [recorded(torch.tensor(value)).item() for value in range(9)] == list(range(0, 18, 2))
    assert cuda.replay.call_count == 9 - 2 - EAGER_CALLS and recorded.playing


def test_after_a_failed_capture_the_calls_go_on_in_python(cuda, monkeypatch, capsys):
    failing = MagicMock()
    failing.__enter__.side_effect = RuntimeError("not permitted when stream is capturing")
    monkeypatch.setattr(torch.cuda, "graph", capture := Mock(return_value=failing))
    recorded = Recorded(recordable(lambda values: 2 * values), CudaGraph)
    assert [recorded(torch.tensor(value)).item() for value in range(9)] == list(range(0, 18, 2))
    assert capsys.readouterr().err.count("could not capture") == 1
    (generator,) = torch.cuda.default_generators
    generator.graphsafe_set_state.assert_called_once_with(generator.clone_state())
    assert capture.call_args.kwargs["capture_error_mode"] == "thread_local", "acting may use the card meanwhile"
