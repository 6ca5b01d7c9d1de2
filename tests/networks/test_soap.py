import copy
from functools import partial

import pytest
import torch
from helpers import CARTPOLE, for_agent, same_weights
from torch import nn

import pixelrl
from pixelrl.networks.critics import Critics
from pixelrl.networks.mlp import Dense, Layout
from pixelrl.networks.optimiser import Adam, descend
from pixelrl.networks.soap import BETAS, LONGEST_SIDE, Soap
from pixelrl.training.checkpoint import newest_agent


def fitted(kind, layer, loss, updates, rate=0.02):
    optimiser = kind(layer, torch.tensor(rate))
    for update in range(1, updates + 1):
        descend(loss(), [optimiser])
        optimiser.adapt(update)
    return optimiser


def mixed_inputs(count, sizes, mixing):
    sources = torch.randn(count, len(sizes))
    return sources, sources * sizes @ mixing


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.Conv2d(3, 4, 3),
        lambda: nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last),
        lambda: nn.Conv2d(3, 1, 3, bias=False),
    ],
    ids=["plain", "channels last", "nothing to rotate"],
)
def test_until_its_axes_turn_it_is_torchs_adam(layer):
    torch.manual_seed(0)
    theirs = copy.deepcopy(ours := layer())
    images = torch.randn(2, 3, 5, 5)
    fitted(Soap, ours, lambda: ours(images).square().mean(), 9)
    adam = torch.optim.Adam(theirs.parameters(), 0.02, BETAS)
    for _ in range(9):
        adam.zero_grad()
        theirs(images).square().mean().backward()
        adam.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_it_learns_a_faint_pattern_that_adam_misses_among_strong_ones():
    errors = {}
    for kind in (Adam, Soap):
        torch.manual_seed(0)
        sizes, mixing = torch.tensor([20.0] * 7 + [0.2]), torch.linalg.qr(torch.randn(8, 8)).Q
        layer = nn.Linear(8, 2, bias=False)

        def error(count=64, layer=layer, sizes=sizes, mixing=mixing):
            sources, inputs = mixed_inputs(count, sizes, mixing)
            return (layer(inputs) - sources[:, -1:]).square().mean()

        fitted(kind, layer, error, 1500, rate=0.01)
        errors[kind] = error(2000).item()
    assert errors[Soap] < 0.2 and errors[Adam] > 0.6


def test_each_member_finds_the_axes_of_its_own_inputs_and_they_stay_orthonormal():
    torch.manual_seed(0)
    sizes, mixings = torch.tensor([27.0, 9, 3, 1]), torch.linalg.qr(torch.randn(2, 4, 4)).Q
    layer = Dense(4, 3, members=2, orthogonal=False)

    def noisy_loss():
        return (layer(torch.stack([mixed_inputs(8, sizes, each)[1] for each in mixings])) * torch.randn(2, 8, 3)).mean()

    tensors = fitted(Soap, layer, noisy_loss, 600).tensors()
    axes = tensors["row_axes.weight"]
    torch.testing.assert_close((mixings @ axes).abs(), torch.eye(4).expand(2, 4, 4), atol=0.2, rtol=0)
    torch.testing.assert_close(axes.mT @ axes, torch.eye(4).expand(2, 4, 4))
    assert not [name for name in tensors if "axes.bias" in name]


def test_a_long_side_is_not_rotated_and_a_layer_without_gradients_stays_as_it_is():
    layer = nn.Linear(LONGEST_SIDE + 1, 3)
    before = copy.deepcopy(layer.state_dict())
    tensors = fitted(Soap, layer, lambda: 0 * layer.weight.sum(), 20).tensors()
    assert [name for name in tensors if "axes" in name] == ["row_axes.weight"]
    torch.testing.assert_close(tensors["row_axes.weight"][0].abs(), torch.eye(3))
    torch.testing.assert_close(layer.state_dict(), before, atol=0, rtol=0)


def test_critics_reach_large_values_far_sooner_with_adam_on_their_last_layer():
    errors = {}
    for adam_for_values in (True, False):
        torch.manual_seed(0)
        critics = Critics(Layout(4, 0, 128, layer_norm=True, orthogonal=False), 0, critics=2, quantiles=32)

        def error(critics=critics):
            states = torch.rand(64, 4) * 2 - 1
            return (critics(states) - 40 * states[:, 0].abs().view(-1, 1, 1)).abs().mean()

        fitted(partial(Soap, adam_for_values=adam_for_values), critics, error, 800, rate=1e-3)
        errors[adam_for_values] = error().item()
    assert errors[True] < 2 and errors[False] > 8


@pytest.mark.parametrize(
    ("agent", "layer"),
    [
        ("tqc", "critic.adam.row_axes.mlp.output.weight"),
        ("qr-dqn", "critic.adam.row_axes.head.mlp.output.weight"),
        ("rbf-dqn", "values.adam.row_axes.mlp.output.weight"),
    ],
)
def test_the_value_optimiser_changes_the_last_layer_of_values_and_no_other(agent, layer, tmp_path):
    rotated = {}
    for kind in ("adam", "same"):
        settings = for_agent(agent, **CARTPOLE) | {"optimiser": "soap", "value_optimiser": kind}
        out = pixelrl.train(**settings, out=tmp_path / kind).out
        rotated[kind] = {name for name in newest_agent(out / "checkpoint")[1] if "row_axes" in name}
    assert rotated["same"] - rotated["adam"] == {layer}


@pytest.mark.parametrize("agent", ["tqc", "ppo"])
def test_a_run_turns_its_axes_and_resumes_from_them_to_the_same_bits(agent, tmp_path):
    pace = {"rollout_steps": 16} if agent == "ppo" else {"updates_per_step": 1, "update_every": 2, "noise_hold": 16}
    settings = for_agent(agent, **CARTPOLE | pace) | {"task": "cartpole-swingup", "optimiser": "soap"}
    whole = pixelrl.train(**settings, out=tmp_path / "whole").out
    cut = pixelrl.train(**settings | {"frames": 304}, out=tmp_path / "cut").out
    pixelrl.train(out=cut, resume=True, frames=CARTPOLE["frames"])
    assert same_weights(whole, cut)
    axes = newest_agent(whole / "checkpoint")[1]["encoder.adam.column_axes.kernel"][0]
    assert axes.abs().amax(0).mean() < 0.9
