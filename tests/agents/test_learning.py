from statistics import fmean

import pytest
from helpers import QUICK, for_agent
from toys import Spot

import pixelrl
from pixelrl.settings.agents import AGENTS


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_learns_from_pixels(agent):
    settings = for_agent(agent, **QUICK) | ({"frames": 1000} if agent == "ppo" else {})
    assert pixelrl.train(**settings).score > 3.5


def test_learning_among_clutter_needs_the_encoders_gradient():
    settings = for_agent("tqc", **QUICK) | {"task": lambda: Spot(clutter=255), "frames": 1200, "prediction_weight": 0}
    assert pixelrl.train(**settings).score > 3.5
    assert pixelrl.train(**settings, freeze_encoder=True).score < 3


def test_a_real_task_is_learnt_from_pixels():
    """A blind cheetah would hold one action, and so could not run at all. Its seeds differ fivefold."""
    quickly = {"frames": 20_000, "warmup_frames": 2000, "updates_per_step": 0.6, "views": 1, "hidden_size": 128}
    briefly = {"eval_every": 0, "eval_episodes": 1, "log_images": False, "threads": 1, "device": "cpu"}
    assert fmean(pixelrl.train("cheetah-run", seed=seed, **quickly, **briefly).score for seed in (1, 2)) > 60
