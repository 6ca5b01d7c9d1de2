import math

import pytest
import torch
from pytest import approx
from sb3_contrib.common.utils import quantile_huber_loss
from torch import tensor

from pixelrl.agents import losses, targets
from pixelrl.networks.actors import squashed_gaussian


def test_quantile_huber_by_hand():
    # tau = 1/4 at z = 0, and 3/4 at z = 1. For y = 0.5 and 3, u is 0.5 and 3, then -0.5 and 2.
    quantiles = tensor([[[0.0, 1.0]]], requires_grad=True)
    loss = losses.quantile_huber(quantiles, tensor([[[0.5, 3.0]]]))
    assert loss.item() == approx((0.25 * 0.125 + 0.25 * 2.5 + 0.25 * 0.125 + 0.75 * 1.5) / 4)
    loss.backward()
    assert quantiles.grad.flatten().tolist() == approx([-(0.25 * 0.5 + 0.25) / 4, -(-0.25 * 0.5 + 0.75) / 4])


def test_quantile_huber_and_its_gradient_equal_sb3_contribs():
    torch.manual_seed(0)
    quantiles, atoms = (2 * torch.randn(3, 7, 1, 25)).requires_grad_(), 2 * torch.randn(7, 1, 69)
    ours = losses.quantile_huber(quantiles, atoms)
    theirs = quantile_huber_loss(quantiles[:, :, 0].transpose(0, 1), atoms, sum_over_quantiles=False)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, quantiles) for loss in (ours, theirs)))


def test_squared_error_by_hand_and_without_broadcasting():
    assert losses.squared_error(tensor([[1.0, 2.0], [3.0, 0.0]]), tensor([0.0, 2.0])).item() == approx(14 / 4)
    with pytest.raises(AssertionError):
        losses.squared_error(torch.zeros(4, 1), torch.zeros(4))


def test_squashed_gaussian_by_hand():
    action, log_prob = squashed_gaussian(tensor([[0.5, math.atanh(0.5)]]), tensor([[0.25]]), math.log(2) - 1.5, 3)
    assert action.item() == approx(math.tanh(1))
    density = math.exp(-(0.25**2) / 2) / (2 * math.sqrt(2 * math.pi))
    assert log_prob.item() == approx(math.log(density / (1 - math.tanh(1) ** 2)))


@pytest.mark.parametrize("mean", [30.0, -30.0])
def test_log_prob_is_right_at_saturation(mean):
    action, log_prob = squashed_gaussian(tensor([[mean, 0]]), torch.zeros(1, 1), 0, 1)
    assert action.abs().item() == 1
    assert log_prob.item() == approx(60 - math.log(4) - 0.5 * math.log(2 * math.pi))


def test_temperature_rises_when_entropy_is_below_its_target():
    log_temperature = tensor(0.5, requires_grad=True)
    loss = losses.temperature_loss(log_temperature, tensor([2.0, 4.0]), target_entropy=-1)
    loss.backward()
    assert (loss.item(), log_temperature.grad.item()) == (-1, -2)


def test_smoothing_clips_the_noise_and_the_action_but_not_the_gradient():
    action = tensor([0.0, 0.9], requires_grad=True)
    smoothed = losses.smoothed_action(action, tensor([-2.0, 0.2]), clip=0.3)
    smoothed.sum().backward()
    assert smoothed.tolist() == approx([-0.3, 1])
    assert action.grad.tolist() == [1, 1]


def test_info_nce_by_hand():
    # Centred and normalised, the keys are +1 and -1 along the first axis.
    loss = losses.info_nce(tensor([[[3.0, 0.0], [0.0, 2.0]]]), tensor([[[5.0, 1.0], [3.0, 1.0]]]), temperature=1)
    assert loss.item() == approx((math.log(1 + math.exp(-2)) + math.log(2)) / 2)


def test_ppo_policy_loss_by_hand():
    loss = losses.clipped_policy_loss(tensor([1.5, 0.5, 1.5]), tensor([2.0, -1.0, -1.0]), clip=0.2)
    assert loss.item() == approx(-(2.4 - 0.8 - 1.5) / 3, abs=1e-6)


def test_value_clip_takes_the_maximum_of_each_sample():
    # The errors are 0 and 9 unclipped, and 4 and 1 clipped. The larger of the two means would be 4.5.
    assert losses.clipped_value_loss(tensor([3.0, 3.0]), torch.zeros(2), tensor([3.0, 0.0]), clip=1).item() == 6.5


def test_rbf_values_by_hand_with_a_finite_gradient_at_distance_zero():
    centroids = tensor([[[0.0], [0.01], [1.0]]], requires_grad=True)
    values = losses.rbf_values(centroids, tensor([[1.0, -1.0, 0.5]]), centroids, beta=1)
    assert values[0].tolist() == approx([0.0822, 0.0745, 0.2853], abs=1e-4)
    values.sum().backward()
    assert centroids.grad.isfinite().all()


@pytest.mark.parametrize(("drop", "kept"), [(0, [1, 2, 3, 4, 8, 9]), (1, [1, 2, 3, 4]), (2, [1, 2])])
def test_truncation_pools_the_critics(drop, kept):
    assert targets.truncated_atoms(tensor([[[[3.0, 1, 2]]], [[[9.0, 4, 8]]]]), drop).flatten().tolist() == kept


def test_quantile_twins_give_one_critics_whole_vector_for_each_head():
    twins = tensor([[[[0.0, 10], [1, 2]]], [[[3.0, 4], [0, 9]]]])
    assert targets.lowest_atoms(twins).tolist() == [[[3, 4], [1, 2]]]


def test_bootstrap_averages_views_by_rank_and_keeps_terminal_rewards():
    atoms = tensor([[[0.0, 4]], [[7.0, 7]], [[2.0, 8]], [[9.0, 9]]])
    assert targets.bootstrap(tensor([[1.0], [5.0]]), tensor([[0.5], [0.0]]), atoms).tolist() == [[[1.5, 4]], [[5, 5]]]


def test_head_discounts():
    assert targets.head_discounts(0.99, 4, 1) == approx([0.68377, 0.9, 0.96838, 0.99], abs=1e-5)
    assert targets.head_discounts(0.99, 4, 2e-4)[0] == approx(0.98973, abs=1e-5)


def test_advantages_stop_at_an_episodes_end():
    assert targets.advantages(tensor([1.0, 2, 4, 8]), tensor([0.5, 0, 0.5, 0])).tolist() == [2, 2, 8, 8]
