"""One actor, which may have a memory: in training, in `pixelrl.load` and in ONNX."""

import os
import shutil
import threading
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from helpers import CARTPOLE, QUICK, ROOT, for_agent, history, same_weights
from torch import nn
from toys import Spot

import pixelrl
from pixelrl.agents.acting import Acting
from pixelrl.agents.agent import Agent as Base
from pixelrl.bundle import LAST_ACTIONS
from pixelrl.extend import TQC, Agent, CriticLoss, Head, acts_with, squared_error
from pixelrl.training.learner import Learner

SHORT = for_agent("tqc", **QUICK) | {"frames": 140, "eval_episodes": 1}


class Alternating(Spot):
    """It pays for the opposite of the last action, which its picture does not show."""

    def reset(self, seed=None, options=None):
        self.last = 0
        return super().reset(seed=seed)

    def step(self, action):
        image, _, *rest = super().step(action)
        move = 2 * (action - 3) - 1 if self.discrete else float(action[0])
        reward, self.last = -move * np.sign(self.last), move
        return image, reward, *rest

    def draw(self):
        super().draw()
        self.image[:] = np.arange(16)[:, None] * 10
        return self.image


gymnasium.register("Alternating-v0", Alternating)
ALTERNATING = {"task": f"gym:{__name__}:Alternating-v0", "last_actions": 2}


@pytest.mark.parametrize(
    ("agent", "discrete", "frames"), [("tqc", False, 1500), ("qr-dqn", True, 600), ("ppo", True, 1500)]
)
def test_a_policy_learns_what_only_its_last_action_tells(agent, discrete, frames):
    settings = for_agent(agent, **QUICK) | ALTERNATING | {"env_args": f"discrete={discrete}", "frames": frames}
    assert pixelrl.train(**settings | {"eval_episodes": 1, "log_images": True}).score > 2.5  # of 4; without it, 0


class Numbered(gymnasium.Env):
    """The picture holds the step's number, and a person overrules every third action."""

    observation_space, action_space = spaces.Box(0, 255, (16, 16, 3), np.uint8), spaces.Box(0, 4, (1,))

    def __init__(self, log):
        self.log = log

    def picture(self):
        image = np.full((16, 16, 3), len(self.log), np.uint8)
        image[..., 2] = 255 - len(self.log)
        self.log.append(self.done[-3:])
        return image

    def reset(self, seed=None, options=None):
        self.done = [0.0] * 3
        return self.picture(), {}

    def step(self, action):
        info = {"intervene_action": np.float32([3])} if len(self.done) % 3 == 0 else {}
        self.done.append(float(info.get("intervene_action", action)[0]) / 2 - 1)
        return self.picture(), 1.0, False, len(self.done) == 10, info


def test_acting_the_replay_and_demonstrations_all_give_the_actions_that_were_carried_out(monkeypatch):
    log, acted, batches, act, update = [], [], [], Acting.act, Base.update
    env = pixelrl.Recorder(Numbered(log), "shown", image_size=16)
    env.reset()
    for value in np.linspace(0, 4, 7, dtype=np.float32):
        env.step(value[None])
    env.close()

    def noting(acting, observations, *rest):
        acted.append((observations[0][-1, 0, 0, 0], acting.lanes.state[0].tolist()))
        return act(acting, observations, *rest)

    class Starting(pixelrl.Callback):
        def on_start(self, run):
            monkeypatch.setattr(Acting, "act", noting)
            monkeypatch.setattr(Base, "update", lambda *given: batches.append(given[1]) or update(*given))

    settings = SHORT | {"task": lambda: Numbered(log), "frames": 100, "warmup_frames": 10, "replay_capacity": 30}
    pixelrl.train(**settings, last_actions=3, aug="none", demonstrations="shown", callbacks=[Starting()])
    assert len(acted) == 90 and len(batches) > 30
    for obs in (each for batch in batches for each in (batch.obs, batch.next_obs)):
        acted += zip(obs["observation"][0, :, -1, 0, 0, 0], obs[LAST_ACTIONS][0, :, :, 0].tolist(), strict=True)
    np.testing.assert_allclose([given for _, given in acted], [log[number] for number, _ in acted], atol=1e-6)


@pytest.fixture
def example():
    shutil.copy(ROOT / "examples/own_state.py", ".")
    return {"agent": "own_state:Steady", "last_actions": 1}


class Stopping(pixelrl.Callback):
    def on_step(self, run):
        return run.frames >= 272


@pytest.mark.parametrize("kind", ["two environments", "own state", "ppo"])
def test_a_policy_with_a_memory_resumes_to_the_same_bits(kind, example):
    own = {
        "own state": example,
        "ppo": {"agent": "ppo", "rollout_steps": 16, "warmup_frames": 4000, "updates_per_step": 1},
    }
    settings = CARTPOLE | {"last_actions": 3, "eval_every": 272} | own.get(kind, {"envs": 2, "log_images": True})
    whole, cut = pixelrl.train(**settings).out, pixelrl.train(**settings, callbacks=[Stopping()]).out
    pixelrl.train(out=cut, resume=True, allow_imports=True)
    assert same_weights(whole, cut) and history(whole) == history(cut)


@pytest.mark.parametrize("kind", ["continuous", "discrete", "own state"])
def test_it_acts_alike_in_the_run_in_load_and_in_onnxruntime(kind, example, cli):
    discrete, taken = kind == "discrete", []

    class Noting(Spot):
        def step(self, action):
            taken.append((self.image.copy(), action))
            return super().step(action)

    settings = (for_agent("ppo", **QUICK) if discrete else SHORT) | {"last_actions": 2, "eval_episodes": 2}
    settings |= {"task": lambda: Noting(discrete=discrete, low=0, high=4)} | (example if kind == "own state" else {})
    run = pixelrl.train(**settings).out
    assert cli("export", run, "--allow-imports")[0] == 0
    data, policy = (run / "policy.onnx").read_bytes(), pixelrl.load(run, allow_imports=True)
    assert not any(os.fsencode(path) in data for path in (ROOT, Path.cwd(), Path(torch.__file__).parent))
    session = onnxruntime.InferenceSession(data)
    for step, (image, action) in enumerate(taken[-10:]):  # the last evaluation's
        if step % 5 == 0:
            policy.reset()
            state = np.zeros((1, session.get_inputs()[1].shape[1]), np.float32)
        exported, state = session.run(["action", "next_state"], {"obs": image[None, None], "state": state})
        assert np.float32(policy.act(image)) == action and exported[0] == pytest.approx(action, abs=1e-4)
    with pytest.raises(ValueError, match="state"):
        session.run(None, {"obs": image[None, None]})


def test_a_loaded_policy_remembers_the_action_that_it_is_told_of():
    policy, image = (
        pixelrl.load(pixelrl.train(**SHORT | {"task": lambda: Spot(low=0, high=4)}, last_actions=2).out),
        Spot().reset(seed=0)[0],
    )

    def second(told):
        policy.reset()
        first = policy.act(image)
        return policy.act(image, last_action=told(first))

    assert second(lambda first: None) == pytest.approx(second(lambda first: first), abs=1e-6)
    assert second(lambda first: [0]) != second(lambda first: [4]) == second(lambda first: [9])
    for wrong in ([np.nan], [1, 2], "left"):
        with pytest.raises(pixelrl.InputError, match="last_action"):
            policy.act(image, last_action=wrong)


def test_the_example_with_a_state_learns_on_a_recording(example, capsys):
    assert pixelrl.train(**for_agent("tqc", **QUICK) | example | {"last_actions": 0}).score > 3.5
    assert "as Python" not in capsys.readouterr().err


def test_the_example_with_a_state_acts_by_the_clock_while_it_learns(example, monkeypatch):
    released, waits, update = threading.Event(), [], Learner._update

    class Robot(Spot):
        def step(self, action):
            if self.count == 90:
                released.set()
            return super().step(action)

    monkeypatch.setattr(Learner, "_update", lambda *given: waits.append(released.wait(60)) or update(*given))
    pixelrl.train(**SHORT | example | {"task": lambda: Robot(100), "frames": 100, "warmup_frames": 0}, real_time=1000)
    assert waits and all(waits)


def test_acting_on_the_critic_beside_learning_gives_the_bits_of_taking_turns(example):
    assert same_weights(*(pixelrl.train(**SHORT | example | {"threads": count, "frames": 200}).out for count in (1, 2)))


class Undeclared(TQC):
    steps = 0

    def explore(self, features, noise):
        assert len(features) == 1
        self.steps += 1
        return super().explore(features, noise) * (self.critic(features, noise).mean() > -self.steps)


class Underdeclared(TQC):
    @acts_with("actor")
    def explore(self, features, noise):
        return self.actor(features) * self.temperature()


class Writing(TQC):
    @acts_with("actor")
    def explore(self, features, noise):
        self.last = self.actor(features)
        return self.last


class Listing(TQC):
    @acts_with("auxiliaries")
    def explore(self, features, noise):
        return noise


def test_an_explore_that_declares_nothing_acts_on_the_agent_itself():
    class Asking(pixelrl.Callback):
        def on_end(self, run):
            self.steps = run.agent.steps

    pixelrl.train(**SHORT | {"agent": f"{__name__}:Undeclared", "threads": 2}, callbacks=[asking := Asking()])
    assert asking.steps == 40


@pytest.mark.parametrize(
    ("agent", "more", "message"),
    [
        ("Undeclared", {"real_time": 100}, "Declare what it reads with @acts_with"),
        ("Underdeclared", {}, 'Add "temperature" to its @acts_with'),
        ("Writing", {}, "state of a Stateful head"),
        ("Listing", {}, "names auxiliaries, which is a list"),
    ],
)
def test_an_explore_that_could_race_with_learning_is_refused_at_the_start(agent, more, message):
    with pytest.raises(pixelrl.InputError, match=message):
        pixelrl.train(**SHORT | {"agent": f"{__name__}:{agent}"}, **more)
    assert not Path("runs").exists()


class Largest(nn.Sequential):
    def forward(self, features):
        return super().forward(features).argmax(-1, keepdim=True)


class Bandit(Agent):
    actions = ("discrete",)

    def build(self):
        self.rewards = self.networks.trained("rewards", Head(self.layout, len(self.spec.choices)))
        return Largest(self.rewards)

    def critic_loss(self, batch, noise):
        features = self.encode(batch)
        loss = squared_error(self.rewards(features).gather(1, batch.action.long()), batch.reward)
        return CriticLoss(loss, {"critic_loss": loss}, features, self.encode_next(batch))

    def explore(self, features, noise):
        return (noise > 0).long()


@pytest.mark.parametrize("agent", [f"{__name__}:Bandit", "ppo"])
def test_an_agent_that_declares_discrete_actions_learns_them(agent):
    settings = for_agent(agent, **QUICK) | {"task": "gym:toys:DiscreteSpot-v0", "log_images": True}
    result, env = pixelrl.train(**settings | {"frames": 1000 if agent == "ppo" else 400}), Spot(discrete=True)
    assert result.score > 3.5
    assert pixelrl.load(result.out, allow_imports=True).act(env.reset(seed=0)[0]) == (4 if env.side > 0 else 3)


def test_an_agent_of_discrete_actions_is_refused_continuous_ones():
    with pytest.raises(pixelrl.InputError, match="needs discrete actions"):
        pixelrl.train(**SHORT | {"agent": f"{__name__}:Bandit"})
