"""Learning on one real machine: from demonstrations, from a person who takes over, and by the clock."""

import threading
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, for_agent, history, same_weights
from toys import Spot

import pixelrl
from pixelrl.agents.agent import Agent
from pixelrl.envs import beat
from pixelrl.support.files import read_rows
from pixelrl.training.learner import Learner

SHORT = for_agent("tqc", **QUICK) | {"frames": 120, "eval_episodes": 2}
SHOWN = {name: value for name, value in SHORT.items() if name != "warmup_frames"} | {"demonstrations": "shown"}


@pytest.fixture
def shown():
    """Three episodes whose every action is exactly 1 or -1, which no policy's is."""
    env = pixelrl.Recorder(spot := Spot(), "shown", image_size=16)
    for episode in range(3):
        env.reset(seed=episode)
        for _ in range(5):
            env.step(np.float32([spot.side]))
    env.close()


def test_demonstrations_fill_half_of_each_batch_in_place_of_the_warm_up(shown, monkeypatch, capsys):
    batches, update = {}, Agent.update
    monkeypatch.setattr(Agent, "update", lambda agent, batch, at: update(agent, batches.setdefault(at, batch), at))
    pixelrl.train(**SHOWN, demonstration_episodes=2)
    assert "2 demonstrations, of 10 steps" in capsys.readouterr().err and sorted(batches)[1] == 20
    assert (batches[20].action.abs().flatten() == 1).tolist() == [False] * 16 + [True] * 16
    for wrong, message in (({"demonstration_episodes": 4}, "has 3 episodes"), ({"batch_size": 1}, "--batch-size")):
        with pytest.raises(pixelrl.InputError, match=message):
            pixelrl.train(**SHOWN | wrong)
    with pytest.raises(pixelrl.InputError, match="needs --demonstrations"):
        pixelrl.train(**SHORT, demonstration_episodes=2)


def test_a_run_with_demonstrations_resumes_exactly(shown):
    whole = pixelrl.train(**SHOWN, eval_every=67).out
    pixelrl.train(**SHOWN | {"frames": 67}, eval_every=67, out="cut")
    pixelrl.train(out="cut", resume=True, frames=120, allow_imports=True)
    assert same_weights(Path("cut"), whole) and history(Path("cut")) == history(whole)


def test_the_action_of_a_person_who_took_over_is_the_one_stored():
    class Corrected(Spot):
        def step(self, action):
            *outcome, _ = super().step(action)
            return *outcome, {"intervene_action": np.float32([3])} if self.count == 2 else {}

    class Reading(pixelrl.Callback):
        def on_end(self, run):
            self.actions = run.learner.feed.ring.action[:6, 0]

    pixelrl.train(**SHORT | {"task": lambda: Corrected(low=0, high=4)}, callbacks=[reading := Reading()])
    assert (reading.actions == 0.5).tolist() == [False, False, True, False, False, False]


@pytest.mark.parametrize("real_time", [0, 1000])
def test_a_robot_is_driven_on_while_an_update_is_stuck(real_time, monkeypatch, capsys):
    made, released, waits, update = [], threading.Event(), [], Learner._update

    class Robot(Spot):
        def __init__(self):
            super().__init__(steps=100)
            made.append(self)

        def step(self, action):
            if self.count == 90:
                released.set()
            return super().step(action)

    def stuck(*arguments):
        waits.append(released.wait(60))
        update(*arguments)

    monkeypatch.setattr(Learner, "_update", stuck)
    settings = SHORT | {"task": Robot if real_time else Robot(), "frames": 100, "warmup_frames": 0, "eval_episodes": 1}
    run = pixelrl.train(**settings, real_time=real_time).out
    assert waits and all(waits) and len(made) == 1
    assert capsys.readouterr().err.count("cannot be repeated bit for bit") == 1
    if real_time:
        assert {"speed/late_steps", "speed/updates_behind"} <= history(run).keys()
    else:  # what it owed was made up at the episode's end
        assert read_rows(run / "train.csv")[0]["updates"] == "50"


def test_the_beat_keeps_its_period_and_does_not_hurry_after_a_late_step(monkeypatch):
    class Time:
        now = 100.0

        def perf_counter(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(beat, "time", clock := Time())
    steady, sent = beat.Beat(10), []
    for work in (0.02, 0.07, 0.25, 0.01, 0):
        steady.wait_to_send(np.zeros(1))
        sent.append(clock.now - 100)
        clock.sleep(work)
    assert sent == pytest.approx([0, 0.1, 0.2, 0.45, 0.55]) and steady.delays == pytest.approx([0, 0, 0, 0.15, 0])
