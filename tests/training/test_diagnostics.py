"""The figures and the pictures that explain a run."""

import io
import re
import shutil

import numpy as np
import pytest
import torch
import yaml
from helpers import QUICK, ROOT, events, for_agent, same_weights, toy_agent
from PIL import Image
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from toys import Spot

import pixelrl
from pixelrl.networks.optimiser import descend
from pixelrl.support.files import read_rows
from pixelrl.training import board_images, diagnostics
from pixelrl.training.inspection import Inspection

SHORT = QUICK | {"frames": 130, "eval_episodes": 2, "eval_every": 0, "log_images": True, "batch_size": 8}
OF_ANY_RUN = {"frames/moving_pixels", "frames/foreground_pixels", "features/rank", "features/spread"}
OF_ANY_RUN |= {"gradient_norm/encoder", "learning_rate/encoder", "dormant/encoder", "policy/exploration"}
OF_A_CRITIC = {"value/predicted", "value/earned", "augmentation/value_change"}


def last_figures(run):
    return {row["tag"]: float(row["value"]) for row in read_rows(run / "diagnostics.csv")}


@pytest.mark.parametrize("agent", ["ppo", "qr-dqn", "maddpg", "own_agent:MeanCritics"])
def test_each_agent_logs_the_figures_that_it_can_give(agent):
    shutil.copy(ROOT / "examples/own_agent.py", ".")
    run = pixelrl.train(**for_agent(agent, **SHORT, last_actions=1)).out
    figures, board = last_figures(run), events(run)
    assert figures.keys() >= OF_ANY_RUN
    assert figures.keys() & OF_A_CRITIC == (set() if ":" in agent else OF_A_CRITIC)
    assert ("policy/saturated_actions" in figures) == (agent != "qr-dqn")
    assert {tag: board.Scalars(tag)[-1].value for tag in figures} == pytest.approx(figures, rel=1e-3, abs=1e-4)
    assert {"eval/rollout", "eval/value_and_reward"} <= set(board.Tags()["images"])


def test_inspecting_changes_no_weight(cartpole_run, monkeypatch):
    often = pixelrl.train(config=cartpole_run / "config.yaml", eval_every=240, eval_shifts="none").out
    assert {row["frames"] for row in read_rows(often / "diagnostics.csv")} == {"240", "400"}
    monkeypatch.setattr(Inspection, "log", lambda *_: None)
    assert same_weights(often, pixelrl.train(config=often / "config.yaml").out)


def test_a_resume_just_before_an_evaluation_logs_the_same_figures():
    class Failing(pixelrl.Callback):
        def on_step(self, run):
            assert run.frames < 149

    settings = for_agent("tqc", **SHORT) | {"frames": 150, "lr_decay_frames": 150}
    with pytest.raises(AssertionError):
        pixelrl.train(**settings, callbacks=[Failing()], out="cut")
    resumed = last_figures(pixelrl.train(out="cut", resume=True, allow_imports=True).out)
    assert (
        resumed == last_figures(pixelrl.train(**settings).out) and resumed["learning_rate/actor"] < settings["lr"] / 2
    )


def test_values_are_held_against_rewards_in_the_units_that_the_critic_learns():
    class Wage(Spot):
        """Three steps of two frames, each frame worth 50."""

        def step(self, action):
            image, _, _, over, info = super().step(action)
            return image, 50.0, over, False, info

    settings = for_agent("td3", **SHORT | {"action_repeat": 2, "discount": 0.5, "frames": 700})
    figures = last_figures(pixelrl.train(**settings | {"task": lambda: Wage(steps=6), "lr": 0.01}).out)
    assert figures["value/earned"] == pytest.approx(np.mean([1.75, 1.5, 1]), abs=1e-3)
    assert figures["value/predicted"] == pytest.approx(figures["value/earned"], abs=0.3)
    assert figures["learning_rate/critic"] == 0.01


def test_what_lies_beyond_a_time_limit_is_not_held_against_a_value():
    arguments = ([0, 2, 4], np.full(3, 2.0), np.ones(4), np.array([0.5]))
    promised, earned = diagnostics.promised_and_earned(*arguments, terminated=False)
    assert promised.tolist() == earned.tolist() == [1.875, 1.5]
    assert diagnostics.promised_and_earned(*arguments, terminated=True)[0].tolist() == [2, 2]


@pytest.mark.parametrize("optimiser", ["adam", "soap"])
def test_the_gradients_norm_is_that_of_a_steady_gradient(optimiser):
    agent = toy_agent(optimiser=optimiser)
    weights, own = list(agent.critic.parameters()), agent.networks.optimisers["critic"]
    gradients = [torch.randn(each.shape, generator=torch.Generator().manual_seed(0)) for each in weights]
    for update in range(1, 13):  # SOAP turns its axes at the tenth
        descend(sum((each * gradient).sum() for each, gradient in zip(weights, gradients, strict=True)), [own])
        own.adapt(update)
    logged = diagnostics.optimiser_figures(agent)
    assert logged["gradient_norm/critic"] == pytest.approx(float(torch.nn.utils.get_total_norm(gradients)), rel=1e-3)
    assert "gradient_norm/actor" not in logged


def test_dormant_units_are_counted_in_their_own_network():
    agent, stacks = toy_agent(layer_norm=False), torch.zeros(4, 3, 16, 16, 3, dtype=torch.uint8)
    for layer in (*agent.actor.head.mlp.hidden, *agent.critic.mlp.hidden):
        layer.weight.data.zero_()
        layer.bias.data.fill_(1)
    agent.actor.head.mlp.hidden[1].bias.data[:8] = -1
    figures = diagnostics.dormant_figures(agent, stacks, agent.policy.features(stacks))
    assert figures == {"dormant/actor": 0.25, "dormant/critic": 0, "dormant/encoder": 1}
    assert not agent.networks.hooked()


def test_the_rank_counts_the_directions_in_which_features_vary():
    directions = torch.eye(3).repeat(4, 5)
    assert diagnostics.feature_figures(7 + torch.cat([directions, -directions]))["features/rank"] == 3
    assert diagnostics.feature_figures(torch.ones(8, 5)) == {"features/rank": 0, "features/spread": 0}


def test_an_augmentation_that_hides_everything_moves_the_answers_as_far_as_another_observation():
    agent = toy_agent()
    clean = torch.randn(40, agent.layout.features, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        figures = diagnostics.augmentation_figures(agent, clean, {"": clean, "strong_": clean.roll(1, 0)})
    assert list(figures.values()) == pytest.approx([0, 1, 0, 1], abs=0.25)


@pytest.mark.parametrize(("size", "aug"), [(16, "shift"), (32, "crop(size=26)"), (20, "translate(size=26)")])
def test_a_keypoint_is_drawn_on_what_it_has_found(size, aug):
    agent, stacks = toy_agent(image_size=size, aug=aug), torch.zeros(1, 3, size, size, 3, dtype=torch.uint8)
    stacks[0, 1, 5:7, 11:13] = 255
    encoder = agent.encoder.requires_grad_(False)
    encoder.kernel.zero_()[:, 1, 1:3, 1:3] = encoder.heat.weight.fill_(1)[0, 0]
    points = board_images.keypoints(agent, stacks)
    np.testing.assert_allclose(points[0, 0] * size, [[6, 12]] * 16, atol=1.01)
    (picture,) = board_images.rollout_pictures([np.zeros((size, size, 3), np.uint8)], points)
    np.testing.assert_allclose(np.argwhere(picture.any(-1)).mean(0) / len(picture), points[0, 0, 0], atol=0.01)


def test_tensorboard_is_told_the_settings_and_a_layout(cartpole_run):
    board, stored = events(cartpole_run), yaml.safe_load((cartpole_run / "config.yaml").read_text())
    assert yaml.safe_load(board.Tensors("settings")[0].tensor_proto.string_val[0]) == stored
    content = board.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    hparams = parse_session_start_info_plugin_data(content).hparams
    assert hparams["lr"].number_value == stored["lr"] and hparams["strong_aug"].string_value == stored["strong_aug"]
    page = Layout.FromString(board.Tensors("custom_scalars__config__")[0].tensor_proto.string_val[0])
    patterns = [chart.multiline.tag[0] for category in page.category for chart in category.chart]
    tags = board.Tags()["scalars"]
    assert all(any(re.match(pattern, tag) for tag in tags) for pattern in patterns)
    manual = (ROOT / "docs/tensorboard.md").read_text()
    assert all(f"`{tag}`" in manual or f"`{tag.split('/')[0]}/NETWORK`" in manual for tag in last_figures(cartpole_run))
    assert Image.open(io.BytesIO(board.Images("eval/value_and_reward")[0].encoded_image_string)).height > 300
