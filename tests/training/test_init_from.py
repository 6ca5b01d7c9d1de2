"""Going on from another run's policy."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CARTPOLE, QUICK, TINY, flat, for_agent, grid_file, same_weights, weights
from toys import Spot

import pixelrl
from pixelrl.agents import inheritance
from pixelrl.agents.acting import Acting
from pixelrl.settings.agents import AGENTS
from pixelrl.training.checkpoint import newest_agent


class AtTheStart(pixelrl.Callback):
    def on_start(self, run):
        self.tensors = {name: each.clone() for name, each in run.agent.tensors().items()}
        self.reward_scale = vars(run.learner.writer.reward_scale).copy()


def started(source, **settings):
    pixelrl.train(**CARTPOLE | settings, seed=2, init_from=source, callbacks=[start := AtTheStart()])
    return start.tensors


def equal_below(tensors, name, stored, stored_name=None):
    keys = [key.removeprefix(name) for key in tensors if key.startswith(f"{name}.") and ".adam." not in key]
    return bool(keys) and all(torch.equal(tensors[name + key], stored[(stored_name or name) + key]) for key in keys)


def test_a_new_task_starts_with_the_policy_and_the_critics(cartpole_run):
    _, stored = newest_agent(cartpole_run / "checkpoint")
    tensors = started(cartpole_run, task="cartpole-balance", temperature=0.5)
    assert all(equal_below(tensors, name, stored) for name in ("encoder", "actor", "critic", "predictor"))
    for copy, source in {"momentum": "encoder", "target_critic": "critic", "acting.head": "actor"}.items():
        assert equal_below(tensors, copy, stored, source)
    assert tensors["temperature.log"].exp() == pytest.approx(0.5) and tensors["critic.adam.steps"] == 0


@pytest.mark.parametrize("lack", ["a policy file", "no checkpoint", "other critics"])
def test_without_critics_that_fit_it_takes_the_policy_and_says_so(cartpole_run, capsys, lack):
    source, (_, stored) = Path(shutil.copytree(cartpole_run, "source")), newest_agent(cartpole_run / "checkpoint")
    if lack == "no checkpoint":
        shutil.rmtree(source / "checkpoint")
    source = source / "policy.safetensors" if lack == "a policy file" else source
    tensors = started(source, critics=3 if lack == "other critics" else 2)
    assert equal_below(tensors, "actor", stored) and not equal_below(tensors, "critic", stored)
    assert "afresh" in capsys.readouterr().err


@pytest.mark.parametrize("agent", AGENTS)
def test_any_agent_acts_with_the_policy_from_its_first_step_and_keeps_it_while_new_critics_learn(agent, monkeypatch):
    settings = for_agent(agent, **CARTPOLE, rollout_steps=16)
    source = pixelrl.train(**settings).out
    acted, act = [], Acting.act
    monkeypatch.setattr(Acting, "act", lambda *given: acted.append(given[2]) or act(*given))
    assert same_weights(source, pixelrl.train(**settings, seed=2, init_from=source / "policy.safetensors").out)
    assert set(acted) >= set(range(0, 400, 8)), "the frames at which it acted"


@pytest.mark.parametrize(("source", "held"), [("policy.safetensors", 20), (".", 0)])
def test_the_policy_waits_only_for_new_critics(cartpole_run, monkeypatch, source, held):
    monkeypatch.setattr(inheritance, "UPDATES_HELD", 20)

    class Watching(pixelrl.Callback):
        seen = {}  # noqa: RUF012

        def on_step(self, run):
            self.seen[run.agent.updates] = flat(run.agent.policy), flat(run.agent.critic)

    pixelrl.train(**CARTPOLE | {"frames": 800}, init_from=cartpole_run / source, callbacks=[Watching()])
    policy, critic = Watching.seen.pop(0)
    assert min(Watching.seen) <= 20 < max(Watching.seen)
    for updates, (policy_then, critic_then) in Watching.seen.items():
        assert torch.equal(policy, policy_then) == (updates <= held + 1) and not torch.equal(critic, critic_then)


def test_the_units_of_rewards_come_with_the_critics_if_this_run_scales_them():
    settings = TINY | {"frames": 60, "warmup_frames": 20}
    source = pixelrl.train(Spot, **settings).out
    pixelrl.train(Spot, **settings, init_from=source, callbacks=[start := AtTheStart()])
    assert start.reward_scale == newest_agent(source / "checkpoint")[0]["loop"]["learner"]["reward_scale"]
    assert start.reward_scale["count"]
    for change in ({"scale_rewards": False}, {"critics": 3}):
        pixelrl.train(Spot, **settings | change, init_from=source, callbacks=[start])
        assert not start.reward_scale["count"]


def test_new_critics_move_an_anchored_policy_less_than_a_free_one(cartpole_run, monkeypatch):
    def drift(updates_of_care):
        monkeypatch.setattr(inheritance, "UPDATES_OF_CARE", updates_of_care)
        settings = CARTPOLE | {"frames": 3000, "init_from": cartpole_run / "policy.safetensors"}
        runs = [pixelrl.train(**settings, seed=seed).out for seed in range(1, 5)]  # one may wander back by chance
        frame = np.full((16, 16, 3), 90, np.uint8)
        return np.mean([np.abs(pixelrl.load(run).act(frame) - pixelrl.load(cartpole_run).act(frame)) for run in runs])

    monkeypatch.setattr(inheritance, "UPDATES_HELD", 20)
    monkeypatch.setattr(inheritance, "FIRST_SHARE_OF_HEADS", 1)
    assert drift(6000) < drift(1) / 2


@pytest.mark.parametrize("source", ["source", "source/policy.safetensors"])
def test_it_resumes_exactly_after_the_source_has_gone(cartpole_run, monkeypatch, source):
    monkeypatch.setattr(inheritance, "UPDATES_HELD", 10)
    monkeypatch.setattr(inheritance, "UPDATES_OF_CARE", 20)

    class Stopping(pixelrl.Callback):
        def on_step(self, run):
            return run.frames >= 500

    shutil.copytree(cartpole_run, "source")
    settings = CARTPOLE | {"frames": 800, "init_from": source}
    whole, cut = pixelrl.train(**settings).out, pixelrl.train(**settings, callbacks=[Stopping()]).out
    shutil.rmtree("source")
    pixelrl.train(out=cut, resume=True)
    assert same_weights(whole, cut) and not same_weights(whole, cartpole_run)


@pytest.mark.parametrize(
    ("change", "message"), [({"hidden_size": 32}, "--hidden-size '16'"), ({"task": "reacher-easy"}, "--encoder-from")]
)
def test_a_policy_that_does_not_fit_is_refused_before_anything_is_written(cli, cartpole_run, change, message):
    settings = CARTPOLE | change | {"init_from": str(cartpole_run)}
    with pytest.raises(pixelrl.InputError, match=message):
        pixelrl.train(**settings)
    status, text = cli("ablate", grid_file(base=settings, grid={"seed": [1, 2]}), "--out", "runs")
    assert status == 2 and message in text and not Path("runs").exists()


@pytest.mark.parametrize("task", ["Spot-v0", "DiscreteSpot-v0"])
def test_ppo_is_anchored_too(task, monkeypatch):
    class Drift(pixelrl.Callback):
        def on_end(self, run):
            frame = torch.from_numpy(Spot().reset(seed=0)[0])[None, None]
            now, then = (run.agent.leaning(each, frame) for each in (run.agent.policy, run.agent.inheritance.original))
            self.size = (now - then).abs().max().item()

    def drift(updates_of_care):
        monkeypatch.setattr(inheritance, "UPDATES_OF_CARE", updates_of_care)
        pixelrl.train(**settings | {"frames": 1000}, init_from=source, callbacks=[moved := Drift()])
        return moved.size

    monkeypatch.setattr(inheritance, "UPDATES_HELD", 0)
    monkeypatch.setattr(inheritance, "FIRST_SHARE_OF_HEADS", 1)
    settings = for_agent("ppo", **QUICK) | {"task": f"gym:toys:{task}", "eval_episodes": 1}
    source = pixelrl.train(**settings | {"frames": 100}).out / "policy.safetensors"
    assert drift(6000) < drift(1) / 2


@pytest.mark.parametrize("setting", ["init_from", "encoder_from"])
def test_a_camera_never_gets_anothers_weights(setting):
    settings = TINY | {"task": "gym:toys:Robot-v0", "frames": 30, "warmup_frames": 10}
    source = pixelrl.train(**settings, images="front,wrist").out
    with pytest.raises(pixelrl.InputError, match="wrist would get another's weights"):
        pixelrl.train(**settings, images="wrist,front", **{setting: source})


def test_an_encoder_passes_between_policies_with_and_without_a_memory(cartpole_run):
    remembering = pixelrl.train(**CARTPOLE, last_actions=2, encoder_from=cartpole_run, freeze_encoder=True).out
    assert torch.equal(weights(remembering)["encoder.seeing.kernel"], weights(cartpole_run)["encoder.kernel"])
    plain = pixelrl.train(**CARTPOLE, encoder_from=remembering, freeze_encoder=True).out
    assert torch.equal(weights(plain)["encoder.kernel"], weights(cartpole_run)["encoder.kernel"])
