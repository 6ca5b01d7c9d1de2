import pytest
from toys import QUICK, Spot, for_agent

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
