import json
import subprocess
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from toys import PIXELRL, QUICK, TINY, flags, for_agent, toy_agent, toy_batch

import pixelrl
from pixelrl.agents.native_tqc import WRITTEN_FOR
from pixelrl.backend.compiler import THIS_CPU, X86, library
from pixelrl.build import make_sampler
from pixelrl.encoders.conv import DeepEncoder
from pixelrl.native.deep import NativeDeepEncoder
from pixelrl.replay.shifting import ShiftingSampler
from pixelrl.settings.resolve import resolve
from pixelrl.support.streams import Streams
from pixelrl.training.hardware import choose_compute, has_bfloat16

needs_bfloat16 = pytest.mark.skipif(not has_bfloat16(torch.device("cpu")), reason="needs a CPU with bfloat16")
in_both_precisions = pytest.mark.parametrize(
    "dtype", [torch.float32, pytest.param(torch.bfloat16, marks=needs_bfloat16)]
)
on_narrower_vectors = pytest.mark.parametrize("target", ["-msse2", "-mavx"] if X86 else [])
# Odd sizes reach the last, partial vector and tile of every loop.
SHAPES = {
    "default sizes": {"image_size": 32, "hidden_size": 256, "batch_size": 32, "encoder_channels": 32},
    "odd sizes": {"image_size": 23, "hidden_size": 37, "batch_size": 7, "views": 3, "critics": 3, "quantiles": 19},
    "one of each": {"batch_size": 2, "views": 1, "frame_stack": 1, "critics": 1, "quantiles": 1, "drop_quantiles": 0},
    "one image": {"batch_size": 1, "views": 1, "prediction_weight": 0},
    "strong views": {"strong_aug": "cutout", "batch_size": 5, "prediction_weight": 0.3, "latent_weight": 1},
    "no helpers": {"momentum_encoder": False, "prediction_weight": 0, "actor_every": 1, "target_every": 2},
    "state": {"obs": "state", "batch_size": 9},
}


def varied_batch(agent, seed):
    batch = toy_batch(agent, agent.config.batch_size, seed)
    rewards, discounts = torch.rand(2, *batch.reward.shape, generator=torch.Generator().manual_seed(seed))
    if agent.config.obs == "pixels":
        # The C++ skips what does not move. From stack to stack, no value changes, or a few do, or all.
        for stacks in (batch.obs, batch.next_obs):
            shares = torch.tensor([0, 0.003, 0.02, 1])[torch.arange(stacks.shape[1]).add(seed) % 4].view(-1, 1, 1, 1, 1)
            moved = torch.rand(stacks.shape, generator=torch.Generator().manual_seed(seed)) < shares
            stacks.copy_(stacks.where(moved, stacks[:, :, -1:]))
    return batch._replace(reward=3 * rewards, discount=discounts)


def assert_same_updates(compiled, settings, tolerance):
    """Each update starts from PyTorch's state, so that differences in rounding cannot pile up."""
    plain, native = (toy_agent(actuators=3, library=each, **settings) for each in (None, compiled))
    if plain.config.obs == "pixels":
        # With no bias, a flat window sums to 0, and rounding picks its side of the ReLU.
        plain.encoder.module.bias.data.fill_(0.01)
    for seed in range(4):
        before = {name: tensor.clone() for name, tensor in plain.tensors().items()}
        native.restore(before, plain.updates)
        batch = varied_batch(plain, seed)
        expected, metrics = plain.update(batch, 0), native.update(batch, 0)
        assert list(metrics) == list(expected)
        torch.testing.assert_close(metrics, expected, rtol=tolerance, atol=tolerance / 10)
        for name, tensor in native.tensors().items():
            change, wanted = tensor - before[name], plain.tensors()[name] - before[name]
            # Adam's first steps are the gradient's sign, which rounding flips where the gradient is nearly 0.
            # Its variance is a square, which doubles an error.
            allowed = {"master": tolerance**0.5, "variance": 2 * tolerance}.get(name.split(".")[-1], tolerance)
            assert (change - wanted).norm() <= allowed * wanted.norm(), (name, seed)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_native_update_is_pytorchs(shape):
    assert_same_updates(library(False), SHAPES[shape], 1e-3)


@pytest.mark.parametrize("shape", ["default sizes", "odd sizes", "state"])
def test_so_it_is_in_bfloat16_but_for_rounding(shape):
    assert_same_updates(library(True), SHAPES[shape], 0.2)
    with pytest.raises(AssertionError):
        assert_same_updates(library(True), SHAPES[shape], 1e-4)


@on_narrower_vectors
def test_so_it_is_with_narrower_vectors(target):
    assert_same_updates(library(False, (target,)), SHAPES["odd sizes"], 1e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_two_threads_make_the_very_same_updates(shape, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    agents = {threads: toy_agent(actuators=3, library=library(False), **SHAPES[shape]) for threads in (1, 2)}
    batches, metrics = [varied_batch(agents[1], seed) for seed in range(4)] * 10, []
    for threads, agent in agents.items():
        torch.set_num_threads(threads)
        metrics.append([agent.update(batch, 0) for batch in batches])
    torch.testing.assert_close(*metrics, rtol=0, atol=0)
    torch.testing.assert_close(agents[1].tensors(), agents[2].tensors(), rtol=0, atol=0)


@pytest.mark.parametrize("settings", [{}, {"aug": "crop", "image_size": 27}, {"aug": "translate"}, {"obs": "state"}])
def test_native_actions_are_pytorchs(settings):
    plain, native = (toy_agent(actuators=3, library=each, **settings) for each in (None, library(False)))
    for obs in toy_batch(plain).obs[0].numpy():
        np.testing.assert_allclose(native.act(obs, 0), plain.act(obs, 0), atol=1e-4)


@pytest.mark.parametrize("aug", ["shift", "shift(pad=3)", "shift(pad=20)"])
def test_the_native_shift_gives_the_same_batches(aug):
    agent, batches = toy_agent(aug=aug, strong_aug="cutout", replay_capacity=30), []
    for compiled in (None, library(False)):
        sampler = make_sampler(agent.config, agent.spec, replace(agent.compute, library=compiled), Streams(1))
        assert isinstance(sampler, ShiftingSampler) == bool(compiled)
        for step, frame in enumerate(np.random.default_rng(0).integers(256, size=(50, 16, 16, 3), dtype=np.uint8)):
            sampler.ring.write(frame, None, np.ones(1) if step % 7 else None, step, False)
        batches.append(list(sampler.samples(9, 3)))
    torch.testing.assert_close(*batches, rtol=0, atol=0)


def features_and_gradients(encoder, stacks):
    features = encoder(stacks)
    slopes = torch.randn(features.shape, generator=torch.Generator().manual_seed(0)).to(features.dtype)
    return [features.detach(), *torch.autograd.grad(features, list(encoder.parameters()), slopes)]


def deep_encoders(dtype, images, frames, side, target=THIS_CPU):
    torch.manual_seed(0)
    shape, compiled = (frames, side, side, 3), library(dtype == torch.bfloat16, target)
    plain, native = DeepEncoder(shape).to(dtype), NativeDeepEncoder(shape, compiled, dtype).to(dtype)
    for conv in (plain.first, *plain.rest):
        torch.nn.init.normal_(conv.bias, std=0.1)
    native.load_state_dict(plain.state_dict())
    return plain, native, torch.randint(256, (images, *shape), dtype=torch.uint8)


def assert_same_convolutions(plain, native, stacks):
    # In float32 the error is a sum next to 0 on the other side of a ReLU, which changes a gradient.
    tolerance = 0.03 if native.dtype == torch.bfloat16 else 0.003
    results = features_and_gradients(native, stacks)
    for result, expected in zip(results, features_and_gradients(plain, stacks), strict=True):
        assert (result - expected).norm() < tolerance * expected.norm()
    with torch.no_grad():
        assert torch.equal(native(stacks), results[0])


@in_both_precisions
@pytest.mark.parametrize("sizes", [(5, 3, 84), (1, 1, 15), (10, 2, 37), (7, 4, 16)])
def test_the_native_convolutions_are_pytorchs(dtype, sizes):
    assert_same_convolutions(*deep_encoders(dtype, *sizes))


@on_narrower_vectors
def test_so_they_are_with_narrower_vectors(target):
    assert_same_convolutions(*deep_encoders(torch.float32, 5, 2, 49, (target,)))


@in_both_precisions
def test_they_do_not_depend_on_the_threads(dtype, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    _, native, stacks = deep_encoders(dtype, 13, 3, 20)
    results = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(features_and_gradients(native, stacks))
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("precision", ["float32", pytest.param("bfloat16", marks=needs_bfloat16)])
def test_an_agent_learns_through_them(precision):
    settings = for_agent("sac", **QUICK) | {"encoder": "deep", "trunk_size": 16, "precision": precision}
    assert choose_compute(resolve(settings)).native_convolutions
    assert pixelrl.train(**settings).score > 3.5


def test_bfloat16_is_native_on_any_cpu_but_for_the_deep_encoder():
    settings = TINY | {"precision": "bfloat16"}
    assert choose_compute(resolve(settings)).native_update
    deep = choose_compute(resolve(settings | {"encoder": "deep", "trunk_size": 16}))
    assert deep.native_convolutions == has_bfloat16(deep.device)


@pytest.mark.parametrize("name", WRITTEN_FOR)
def test_what_it_was_not_written_for_goes_through_pytorch(name):
    other = {"agent": "sac", "strong_on": "actor+critic", "layer_norm": False, "discount_heads": 2}.get(name, 1)
    settings = TINY | {"strong_aug": "cutout"} if name == "strong_on" else TINY
    assert choose_compute(resolve(settings)).native_update
    assert not choose_compute(resolve(settings | {name: other})).native_update


def test_a_run_moves_between_the_two(tmp_path):
    run = pixelrl.train(**for_agent("tqc", **QUICK) | {"frames": 150}).out
    for choice, frames in (("off", 300), ("auto", 450)):
        score = pixelrl.train(out=run, resume=True, compile=choice, frames=frames, allow_imports=True).score
        assert json.loads((run / "meta.json").read_text())["compiled"] == (choice == "auto")
    assert score > 3.5


@pytest.mark.parametrize("broken", ["no-such-compiler", "false"])
def test_without_a_working_compiler_one_line_says_so(broken, monkeypatch):
    monkeypatch.setenv("CXX", broken)
    command = [*PIXELRL, "train", *flags(for_agent("tqc", **QUICK) | {"frames": 50})]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert said.count("Updates run uncompiled") == 1
    assert "Traceback" not in said
