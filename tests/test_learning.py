import pytest
from toys import TINY, Spot, for_agent

import pixelrl
from pixelrl.settings.agents import AGENTS

# Five steps an episode: the best score is 5, and a blind policy's is 0.
QUICK = TINY | {
    "hidden_size": 32,
    "batch_size": 32,
    "views": 1,
    "frame_stack": 1,
    "frames": 400,
    "warmup_frames": 100,
    "updates_per_step": 0.5,
    "discount": 0.3,
    "n_step": 1,
    "eval_episodes": 20,
    "precision": "float32",
    "explore_frames": 200,
    "rollout_steps": 100,
    "lr": 3e-3,
}


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_learns_from_pixels(agent):
    settings = for_agent(agent, **QUICK) | ({"frames": 1000} if agent == "ppo" else {})
    assert pixelrl.train(**settings).score > 3.5


def test_learning_among_clutter_needs_the_encoders_gradient():
    settings = for_agent("tqc", **QUICK) | {"task": lambda: Spot(clutter=255), "frames": 1200, "prediction_weight": 0}
    assert pixelrl.train(**settings).score > 3.5
    assert pixelrl.train(**settings, freeze_encoder=True).score < 3
