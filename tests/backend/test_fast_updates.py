"""Whole updates: through the operations, recorded, and on two threads."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import torch
from helpers import PIXELRL, QUICK, ROOT, action_for, flags, flat, for_agent, same_weights, toy_agent, toy_batch
from twins import kernels

import pixelrl
from pixelrl.agents import losses, tqc
from pixelrl.backend.fingerprints import fingerprint_of
from pixelrl.backend.operation import OPERATIONS
from pixelrl.build.rehearsal import made_up_batch
from pixelrl.build.replay import make_feed, make_ring
from pixelrl.bundle import first
from pixelrl.core import Needs
from pixelrl.settings.agents import AGENTS
from pixelrl.support.streams import Streams

VARIANTS = {name: {"agent": name} for name in AGENTS if name != "ppo"} | {
    "default sizes": {"image_size": 32, "hidden_size": 128, "batch_size": 64, "views": 1},
    "adam": {"optimiser": "adam", "recall_weight": 0},
    "odd sizes": {"image_size": 23, "hidden_size": 37, "batch_size": 7, "views": 3, "critics": 3, "quantiles": 19},
    "strong views": {"strong_aug": "cutout", "strong_on": "actor+critic", "auxiliary": "prediction+curl"}
    | {"invariance_weight": 2},
    "options": {"max_grad_norm": 0.1, "discount_heads": 2, "layer_norm": False, "trunk_size": 9, "target_every": 3},
    "frozen": {"freeze_encoder": True, "momentum_encoder": False, "online_next_action": True},
    "state critic": {"state_critic": True},
    "state": {"obs": "state"},
    "last actions": {"last_actions": 2},
    "deep": {"preset": "drqv2", "agent": "ddpg", "image_size": 32, "batch_size": 32},
}
SHORT = for_agent("tqc", **QUICK) | {"frames": 140, "eval_episodes": 1}


def varied_batch(agent, seed):
    batch = toy_batch(agent, agent.config.batch_size, seed)
    generator = torch.Generator().manual_seed(seed)
    return batch._replace(reward=3 * torch.rand(batch.reward.shape, generator=generator))


def fast_agent(threads=1, records=True, **settings):
    twins = kernels(settings.get("dtype", torch.float32), threads)
    return toy_agent(actuators=3, compute={"kernels": twins, "records": records}, **settings)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_fast_update_is_pytorchs(variant):
    """Each update starts from PyTorch's state, so that differences in rounding cannot pile up."""
    plain, fast = toy_agent(actuators=3, **VARIANTS[variant]), fast_agent(**VARIANTS[variant])
    for seed in range(6):
        before = {name: tensor.clone() for name, tensor in plain.networks.tensors().items()}
        fast.networks.restore(before)
        batch = varied_batch(plain, seed)
        torch.testing.assert_close(fast.update(batch, 0), plain.update(batch, 0), rtol=2e-3, atol=2e-4)
        for name in (name for name, optimiser in plain.networks.optimisers.items() if optimiser.means):
            ours, theirs = (
                torch.cat([m.flatten() for m in a.networks.optimisers[name].means.values()]) for a in (fast, plain)
            )
            assert (ours - theirs).norm() <= 0.01 * theirs.norm(), (name, seed)
        obs = first(batch.obs)[0, 0].numpy()
        fast.networks.restore(plain.networks.tensors())
        np.testing.assert_allclose(action_for(fast, obs, 10**6), action_for(plain, obs, 10**6), atol=1e-3)
    assert fast.computed_by == "C++ operations and PyTorch, recorded"
    assert fast.compute.kernels.declined <= {"projection"}  # of a few features or one row, as in acting
    assert ("projection" in fast.compute.kernels.used) == (variant == "deep")


def test_a_recorded_update_follows_the_falling_target_entropy():
    settings = {"target_entropy": 0.6, "lr_decay_frames": 1000}
    steady, falling = (fast_agent(entropy_fall=fall, **settings) for fall in (0, 10))

    def temperatures_after_learning_at(frames):
        for seed in range(8):
            for agent in (steady, falling):
                agent.update(varied_batch(agent, seed), frames)
        return steady.temperature().item(), falling.temperature().item()

    assert len(set(temperatures_after_learning_at(500))) == 1
    high, low = temperatures_after_learning_at(750)
    assert low < high and falling.target_entropy.item() == pytest.approx(3 * (0.6 - 5))
    assert falling.computed_by.endswith("recorded")


@pytest.mark.parametrize("variant", [*VARIANTS, "bfloat16"])
def test_a_recording_on_two_threads_is_the_python_on_one_bit_for_bit(variant):
    settings = VARIANTS.get(variant) or VARIANTS["strong views"] | {"dtype": torch.bfloat16, "trunk_size": 9}
    agents = [fast_agent(1, False, **settings), fast_agent(2, True, **settings)]
    batches = [varied_batch(agents[0], seed) for seed in range(10)]
    metrics = [[agent.update(batch, 30_000 * i) for i, batch in enumerate(batches)] for agent in agents]
    torch.testing.assert_close(*metrics, rtol=0, atol=0)
    assert agents[1].updater.recordings.playing
    torch.testing.assert_close(*(agent.networks.tensors() for agent in agents), rtol=0, atol=0)


def test_a_hook_on_any_layer_fires_at_every_update_also_if_it_comes_late():
    agent = fast_agent()
    batch = toy_batch(agent)
    for _ in range(4):
        agent.update(batch, 0)
    layers = [m for network in (agent.encoder, agent.critic, agent.actor.head) for m in network.modules()]
    for layer in (layer for layer in layers if not isinstance(layer, torch.nn.ModuleList)):
        calls = []
        with layer.register_forward_hook(lambda *_, calls=calls: calls.append(agent.updates)):
            for _ in range(2):
                agent.update(batch, 0)
        assert set(calls) == {agent.updates - 1, agent.updates}, layer
    gradients = []
    agent.encoder.kernel.register_hook(gradients.append)
    agent.update(batch, 0)
    assert len(gradients) == 1


def test_patching_a_loss_changes_the_default_runs_weights(monkeypatch):
    before = pixelrl.train(**SHORT).out
    assert same_weights(before, pixelrl.train(**SHORT).out)
    monkeypatch.setattr(tqc.TQC, "judge", lambda agent, quantiles: quantiles[..., 0].mean())
    assert not same_weights(before, pixelrl.train(**SHORT).out)


def test_a_built_in_loss_that_reads_the_count_of_updates_takes_effect(monkeypatch):
    def sometimes_zero(agent, batch, noise, usual=tqc.TQC.critic_loss):
        result = usual(agent, batch, noise)
        return result._replace(metrics={"loss": result.loss * 0 if agent.updates % 100 == 50 else result.loss})

    monkeypatch.setattr(tqc.TQC, "critic_loss", sometimes_zero)
    agent = fast_agent()
    batch = toy_batch(agent)
    assert [count for count in range(1, 53) if not agent.update(batch, 0)["loss"]] == [50]


@pytest.mark.parametrize(
    ("operation", "target", "value"),
    [
        ("squashed_gaussian", "pixelrl.networks.actors.math", np),
        ("motion_convolution", "pixelrl.encoders.small.factor_dtype", flat),
        ("perceptrons", "pixelrl.backend.precision.torch", np),
    ],
)
def test_an_operations_fingerprint_covers_its_helpers_and_what_they_name(monkeypatch, operation, target, value):
    before = OPERATIONS[operation].fingerprint
    monkeypatch.setattr(target, value)
    assert OPERATIONS[operation].fingerprint != before


def test_a_fingerprint_covers_the_constants_that_a_function_names(monkeypatch):
    before = fingerprint_of(losses.gaussian_log_prob)
    monkeypatch.setattr(losses, "LOG_SQRT_TWO_PI", 1.0)
    assert fingerprint_of(losses.gaussian_log_prob) != before


def test_editing_a_loss_that_has_a_twin_changes_the_weights(tmp_path):
    shutil.copytree(ROOT / "pixelrl", tmp_path / "pixelrl", ignore=shutil.ignore_patterns("__pycache__"))
    file = tmp_path / "pixelrl/agents/losses.py"
    file.write_text(file.read_text().replace("error.detach().clamp(-1, 1)", "error.detach().clamp(-0.1, 0.1)"))
    said = subprocess.run(
        [*PIXELRL, "train", *flags(SHORT), "--out", "edited"], capture_output=True, text=True, check=True
    ).stderr
    assert "quantile_huber has been edited" in said and "pixelrl.agents.losses has been edited" in said
    operations = json.loads((tmp_path / "edited/meta.json").read_text())["operations"]
    assert "perceptrons" in operations and "quantile_huber" not in operations
    edited, usual = (pixelrl.load(run)._acting.actor for run in ("edited", pixelrl.train(**SHORT).out))
    assert (flat(edited) - flat(usual)).abs().max() > 0.005


@pytest.mark.parametrize("aug", ["shift", "shift(pad=3)", "shift(pad=20)"])
@pytest.mark.parametrize("next_obs", ["independent", "same", "clean"])
def test_the_cpp_shift_gives_the_same_batches(aug, next_obs):
    settings, batches = {"aug": aug, "strong_aug": "cutout", "next_obs_aug": next_obs}, []
    for agent in (toy_agent(**settings), toy_agent(compute={"kernels": kernels()}, **settings)):
        agent.all_needs = Needs(future_steps=2, one_draw=next_obs == "same")
        feed = make_feed(agent.config, agent, ring := make_ring(agent.spec, 30), Streams(1))
        if agent.compute.kernels:
            feed.sampler.viewer.augment = None  # the C++ has no need of it
        for step, frame in enumerate(np.random.default_rng(0).integers(256, size=(50, 16, 16, 3), dtype=np.uint8)):
            ring.write(frame, None, np.ones(1) if step % 7 else None, step, False)
        batches.append(list(feed.batches(3)))
    torch.testing.assert_close(*batches, rtol=0, atol=0)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_agent_learns_through_the_deep_encoder(precision):
    settings = for_agent("sac", **QUICK) | {"encoder": "deep", "trunk_size": 16, "precision": precision}
    assert pixelrl.train(**settings).score > 3.5


def test_a_run_moves_between_the_cpp_and_pytorch_and_says_which_it_is_on(cli):
    run = pixelrl.train(**for_agent("tqc", **QUICK) | {"frames": 150}).out
    for choice, frames, by in (("off", 300, "PyTorch"), ("auto", 450, "C++ operations and PyTorch, recorded")):
        _, said = cli("train", "--out", run, "--resume", "--compile", choice, "--frames", frames, "--allow-imports")
        meta = json.loads((run / "meta.json").read_text())
        assert (meta["compiled"], meta["updates"]) == (choice == "auto", by) and f"in float32 by {by}: " in said
    assert float(said.split("score ")[1].split()[0]) > 3.5
    assert cli("report", run)[0] == 0 and f"float32 by {by}" in (run / "report.html").read_text()


@pytest.mark.parametrize("actions", ["continuous", "grid"])
def test_ppos_recorded_minibatches_are_its_pythons_bit_for_bit_also_with_a_short_last_one(actions):
    agents = [
        fast_agent(agent="ppo", spec={"actions": actions}, records=records, epochs=3) for records in (False, True)
    ]
    rollout = made_up_batch(agents[0].config, agents[0], 19)._replace(reward=torch.arange(19.0))
    torch.testing.assert_close(*([agent.update(rollout, 0) for _ in range(2)] for agent in agents), rtol=0, atol=0)
    assert agents[1].updater.recordings.playing
