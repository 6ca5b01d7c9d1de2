"""Each update on numbers worked by hand. In a toy batch every reward is 1 and every discount 0.5."""

import math
from functools import partial
from itertools import groupby
from unittest.mock import patch

import numpy as np
import pytest
import torch
from helpers import action_for, answer, flat, toy_agent, toy_batch
from pytest import approx
from torch import nn, tensor

from pixelrl.agents.critics import regression
from pixelrl.agents.ppo import Minibatch
from pixelrl.backend.compute import Compute
from pixelrl.bundle import Bundle
from pixelrl.core import RolloutBatch
from pixelrl.settings.agents import AGENTS
from pixelrl.spec import PartSpec

# A Gaussian actor that answers (0, 0) has mean 0 and, between the bounds -2 and 2, deviation 1.
SOFT = {"log_std_min": -2, "temperature": 0.5}
ENTROPY_BONUS = 0.5 * 0.5 * math.log(2 * math.pi)  # -temperature * log N(0; 0, 1)
OFF_POLICY = [name for name in AGENTS if name != "ppo"]


def from_state(name, **settings):
    agent = toy_agent(name, obs="state", **settings)
    return agent, toy_batch(agent)


def critic_loss(agent, batch):
    return agent.critic_loss(batch, torch.zeros(len(batch.obs) * len(batch.action), agent.spec.action_size))


def critic_metrics(agent, batch):
    return {name: value.item() for name, value in critic_loss(agent, batch).metrics.items()}


def regressed(agent, batch):
    """The estimates and the targets that the critic loss compares."""
    with patch("pixelrl.agents.agent.regression", wraps=regression) as spy:
        critic_loss(agent, batch)
    return spy.call_args.args[:2]


def target(agent, batch):
    return regressed(agent, batch)[1][0]


def actor_loss(agent, batch):
    return agent.actor_loss(batch, batch.obs[0].flatten(1), torch.zeros(8, 1))[1]["actor_loss"].item()


def test_tqc():
    agent, batch = from_state("tqc", quantiles=2, drop_quantiles=1, **SOFT)
    answer(agent.actor, [0, 0])
    answer(agent.target_critic, [[2, 10], [4, 6]])
    answer(agent.critic, [[0, 0], [-1, -3]])
    atoms = [1 + 0.5 * (value + ENTROPY_BONUS) for value in (2, 4)]
    assert target(agent, batch)[0].tolist() == approx(atoms)
    # Every error is above 1, so each term is tau * (y - z - 1/2).
    terms = [tau * (np.mean(atoms) - z - 0.5) for tau, z in ((0.25, 0), (0.75, 0), (0.25, -1), (0.75, -3))]
    assert critic_metrics(agent, batch)["critic_loss"] == approx(np.mean(terms))
    assert actor_loss(agent, batch) == approx(-ENTROPY_BONUS + 1)


def test_sac_takes_minima_and_squared_errors():
    agent, batch = from_state("sac", **SOFT)
    answer(agent.actor, [0, 0])
    answer(agent.target_critic, [8, 6])
    answer(agent.critic, [1, 2])
    y = 1 + 0.5 * (6 + ENTROPY_BONUS)
    assert critic_metrics(agent, batch)["critic_loss"] == approx(((y - 1) ** 2 + (y - 2) ** 2) / 2)
    assert actor_loss(agent, batch) == approx(-ENTROPY_BONUS - 1)


@pytest.mark.parametrize(
    ("name", "settings", "values", "expected", "judged"),
    [
        ("td3", {}, [8, 6], [4], 6),
        ("ddpg", {}, [8], [5], 8),
        ("qr-td3", {"quantiles": 2}, [[0, 10], [2, 4]], [2, 3], 3),
        ("qr-ddpg", {"quantiles": 2}, [[0, 10]], [1, 6], 5),
        ("qr-sac", {"quantiles": 2, **SOFT}, [[0, 10], [2, 4]], np.add([2, 3], ENTROPY_BONUS / 2), 3 + ENTROPY_BONUS),
        ("td3", {"discount_heads": 2}, [[8, 2], [6, 4]], [4, 2], 4),
    ],
)
def test_variations(name, settings, values, expected, judged):
    agent, batch = from_state(name, **settings)
    answer(agent.actor, [0, 0] if name == "qr-sac" else [0])
    answer(agent.target_critic, values)
    answer(agent.critic, values)
    assert target(agent, batch).flatten().tolist() == approx(list(expected))
    assert actor_loss(agent, batch) == approx(-judged)
    terminal = batch._replace(discount=0 * batch.discount)
    assert (target(agent, terminal) == 1).all()


def test_td3_smooths_the_target_actors_action():
    agent, batch = from_state("td3")
    answer(agent.actor, [-5])
    answer(agent.target_actor, [0])
    actions = []
    agent.target_critic.register_forward_pre_hook(lambda _, inputs: actions.append(inputs[1]))
    agent.critic_loss(batch, tensor([[1.0], [-1], [9], [-9]]))
    assert actions[0].flatten().tolist() == approx([0.2, -0.2, 0.5, -0.5])


@pytest.mark.parametrize("name", ["td3", "maddpg"])
def test_a_saturated_actor_is_drawn_back(name):
    agent, batch = from_state(name)
    answer(agent.actor, [-12])
    answer(agent.critic, [0] * (2 if name == "td3" else 1))
    loss, _ = agent.actor_loss(batch, torch.zeros(4, 3), torch.zeros(8, 1))
    assert loss.item() == approx(0.1 * 10**2)
    assert torch.autograd.grad(loss, list(agent.actor.parameters()))[-1] < 0


def test_ddpg_clips_the_critics_gradient():
    agent, batch = from_state("ddpg")
    agent.update(batch._replace(reward=1000 * batch.reward), 0)
    # After one step Adam's mean is a tenth of the gradient.
    assert torch.nn.utils.get_total_norm(agent.networks.optimisers["critic"].means.values()).item() == approx(
        0.1, abs=1e-5
    )


def test_sac_v():
    agent, batch = from_state("sac-v", value_networks=2, **SOFT)
    answer(agent.actor, [0, 0])
    answer(agent.critic, [3, 2])
    answer(agent.state_value, [0, 0])
    answer(agent.target_value, [8, 6])
    metrics = critic_metrics(agent, batch)
    assert (metrics["target"], metrics["critic_loss"]) == (4, 2.5)
    assert metrics["value_loss"] == approx((2 + ENTROPY_BONUS) ** 2)
    assert actor_loss(agent, batch) == approx(-ENTROPY_BONUS - 3)
    ended = critic_metrics(agent, batch._replace(discount=0 * batch.discount))
    assert (ended["target"], ended["value_loss"]) == (1, metrics["value_loss"])
    assert not hasattr(agent, "target_critic")


def test_qr_dqn_heads_pick_their_own_actions_and_the_last_one_acts():
    agent, batch = from_state("qr-dqn", quantiles=2, discount_heads=2, explore_start=0, explore_end=0)
    values = [[[4, 6], [0, 0]], [[0, 8], [1, 1]], [[0, 0], [2, 4]]]
    answer(agent.target_critic, values)
    assert target(agent, batch).tolist() == [[3, 4], [2, 3]]
    answer(agent.critic, values)
    assert action_for(agent, np.zeros((1, 3), np.float32), 0).tolist() == [2]
    assert regressed(agent, batch._replace(action=torch.ones(4, 1)))[0][0, 0, 0].tolist() == values[1]


def test_rbf_dqn_is_greedy_in_q_and_not_in_the_values():
    agent, batch = from_state("rbf-dqn", centroids=3, rbf_beta=1, explore_start=0, explore_end=0)
    for critic in (agent.critic, agent.target_critic):
        answer(critic.centroids, [0, math.atanh(0.01), 20])
        answer(critic.values, [1, -1, 0.5])
    assert action_for(agent, np.zeros((1, 3), np.float32), 0).tolist() == [1]
    metrics = critic_metrics(agent, batch._replace(action=0 * batch.action))
    assert metrics["critic_loss"] == approx((1 + 0.5 * 0.2853 - 0.0822) ** 2, abs=1e-3)


def test_maddpg_gives_each_member_its_own_reward_and_the_others_stored_actions():
    agent, batch = from_state("maddpg", actuators=2)
    answer(agent.target_critic, [2, 20])
    assert target(agent, batch._replace(reward=tensor([[1.0, -1]] * 4))).tolist() == [[2], [9]]
    answer(agent.actor, [[20, 0], [0, -20]])
    inputs = []
    agent.critic.mlp.register_forward_pre_hook(lambda _, given: inputs.extend(given))
    agent.actor_loss(batch._replace(action=tensor([[0.25, 0.5]] * 4)), torch.zeros(4, 3), torch.zeros(8, 2))
    assert inputs[0][:, 0, -2:].tolist() == [[1, 0.5], [0.25, -1]]


def test_maddpg_members_act_on_their_own_views_and_noise_resets():
    parts = (PartSpec("0", (16, 16, 3)), PartSpec("1", (16, 16, 3)), PartSpec("joints", (2,)))
    agent = toy_agent("maddpg", actuators=2, spec={"parts": parts, "private_views": 2})
    obs = toy_batch(agent).obs[0]
    other = Bundle(obs.named | {"1": torch.zeros_like(obs["1"])})
    changed = (agent.policy(obs)[0] != agent.policy(other)[0]).any(0)
    assert changed.tolist() == [False, True]
    action_for(agent, agent.spec.blank(), 0)
    assert agent.acting.exploration.drift.any()
    agent.acting.begin_episode(0)
    assert not agent.acting.exploration.drift.any()


def test_ppo_bootstraps_at_time_limits_and_at_the_rollouts_end():
    agent = toy_agent("ppo", obs="state", gae_lambda=1)
    answer(agent.critic, [4])
    obs = torch.zeros(4, 1, 3)
    # A step, a time limit, a termination, and the rollout's last step.
    discount, continues = tensor([0.5, 0.5, 0, 0.5]), tensor([1.0, 0, 0, 0])
    rollout = RolloutBatch(obs, obs[None], torch.zeros(4, 1), torch.ones(4), discount, obs, continues)
    assert agent.assess(rollout)[2].tolist() == [-1.5, -1, -3, -1]


def test_ppo_loss_by_hand():
    agent = toy_agent("ppo", obs="state", value_clip=0.5, entropy_weight=0.1)
    answer(agent.actor, [0])
    answer(agent.critic, [2])
    obs, log_prob = torch.zeros(2, 1, 3), -0.5 * math.log(2 * math.pi)
    old = Minibatch(obs, obs, torch.zeros(2, 1), log_prob - tensor([2.0, 1]).log(), torch.zeros(2), tensor([3.0, 1]))
    loss, metrics, *_ = agent.critic_loss(old)
    # Ratios 2 and 1, standardised advantages 1 and -1, value errors max(1, 6.25) and max(1, 0.25).
    assert loss.item() == approx(-(1.2 - 1) / 2 + 0.5 * 3.625 - 0.1 * (0.5 - log_prob))
    assert metrics["clip_fraction"] == 0.5
    assert metrics["approximate_kl"].item() == approx((1 - math.log(2)) / 2)


def test_ppo_ratio_starts_at_one_whatever_the_augmentation():
    agent = toy_agent("ppo", epochs=1, batch_size=4)
    batch = toy_batch(agent)
    ones = torch.ones(4)
    metrics = agent.update(RolloutBatch(batch.obs[0], batch.next_obs, batch.action, ones, ones, batch.obs[0], ones), 0)
    assert metrics["approximate_kl"] == 0
    assert metrics["consistency_loss"] > 0
    answer(agent.actor, [5])
    assert action_for(agent, batch.obs[0, 0].numpy(), 0)[0] > 1, "the stored action is the unclipped one"


def test_views_do_not_scale_the_loss_and_are_left_unchanged():
    agent = toy_agent()
    batch = toy_batch(agent)
    one = batch._replace(obs=batch.obs[:1], next_obs=batch.next_obs[:1])
    aliased = one._replace(obs=one.obs.expand_as(batch.obs), next_obs=one.next_obs.expand_as(batch.obs))
    before = batch.obs.clone()
    assert critic_metrics(agent, aliased) == approx(critic_metrics(agent, one), rel=1e-4)
    agent.update(aliased, 0)
    assert torch.equal(batch.obs, before)


def test_only_the_critic_loss_trains_the_encoder():
    with_actor, without = toy_agent(actor_every=2), toy_agent(actor_every=2)
    without.updates = 1
    for agent in (with_actor, without):
        agent.update(toy_batch(agent), 0)
    for name, same in (("encoder", True), ("critic", True), ("actor", False)):
        assert torch.equal(flat(getattr(with_actor, name)), flat(getattr(without, name))) == same


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "fast", "prediction_weight": 0},
        {"preset": "fast", "state_critic": True},
        {"preset": "standard"},
        {"preset": "drq", "agent": "sac"},
        {"preset": "drqv2", "agent": "ddpg"},
    ],
    ids=str,
)
def test_every_encoder_weight_moves(settings, dtype):
    agent = toy_agent(dtype=dtype, **settings)
    before = [parameter.clone() for parameter in agent.policy.encoder.parameters()]
    for _ in range(2):
        agent.update(toy_batch(agent), 0)
    assert not any(map(torch.equal, before, agent.policy.encoder.parameters()))


@pytest.mark.parametrize(
    ("settings", "online", "momentum"),
    [
        ({}, ["obs"], ["next_obs"]),
        ({"online_next_action": True}, ["next_obs", "obs"], ["next_obs"]),
        ({"momentum_encoder": False}, ["next_obs", "obs"], []),
        ({"strong_aug": "cutout"}, ["obs and strong"], ["next_obs"]),
    ],
    ids=str,
)
def test_what_each_encoder_is_shown(settings, online, momentum):
    agent = toy_agent(**settings)
    batch, seen = toy_batch(agent), {"online": [], "momentum": []}
    known = {"obs": batch.obs, "next_obs": batch.next_obs}
    if batch.strong_obs is not None:
        known["obs and strong"] = torch.cat([batch.obs, batch.strong_obs])

    def spy(log):
        return lambda _, inputs: log.extend(
            k for k, views in known.items() if torch.equal(views.flatten(0, 1), inputs[0])
        )

    agent.encoder.register_forward_pre_hook(spy(seen["online"]))
    if agent.momentum_encoder is not agent.encoder:
        agent.momentum_encoder.register_forward_pre_hook(spy(seen["momentum"]))
    agent.update(batch, 0)
    assert seen == {"online": online, "momentum": momentum}


def test_the_actor_acts_on_the_strong_view_and_is_judged_on_the_weak_one():
    agent = toy_agent(strong_aug="cutout", strong_on="actor+critic", views=1)
    features, judged, acted = torch.randn(8, agent.layout.features), [], []
    agent.critic.register_forward_pre_hook(lambda _, inputs: judged.append(inputs[0]))
    sample = agent.actor.sample
    agent.actor.sample = lambda seen, noise: (acted.append(seen), sample(seen, noise))[1]
    agent.actor_loss(toy_batch(agent), features, torch.zeros(8, 1))
    assert torch.equal(acted[0], features) and torch.equal(judged[0], features[:4].repeat(2, 1))


def test_delays_and_schedules():
    agent = toy_agent("sac", preset="drq", lr_decay_frames=1000)
    moved, rates = [], []
    for frames in (0, 500, 750, 5000):
        before = flat(agent.actor), flat(agent.target_critic)
        agent.update(toy_batch(agent), frames)
        moved.append(
            [
                not torch.equal(old, flat(new))
                for old, new in zip(before, (agent.actor, agent.target_critic), strict=True)
            ]
        )
        rates.append(agent.networks.optimisers["critic"].rate.item())
    assert moved == [[True, True], [False, False]] * 2
    assert rates == approx([1e-3, 1e-3, 5.5e-4, 1e-4])
    drqv2 = toy_agent("ddpg", preset="drqv2")
    assert [drqv2.settings.exploration(frames) for frames in (0, 100_000, 200_000, 10**6)] == approx(
        [1, 0.55, 0.1, 0.1]
    )


@pytest.mark.parametrize("name", OFF_POLICY)
def test_losses_compile_without_a_graph_break_and_updates_never_wait_for_the_host(name, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    agent, compiled = (
        toy_agent(name, actuators=2, dtype=torch.bfloat16, compute={"compiles": each}) for each in (False, True)
    )
    batch = toy_batch(agent)
    metrics = compiled.update(batch, 0)
    with monkeypatch.context() as no_host:
        for method in ("item", "tolist", "numpy", "cpu", "__bool__", "__float__", "__int__"):
            no_host.setattr(torch.Tensor, method, None)
        expected = agent.update(batch, 0)
    torch.testing.assert_close(metrics, expected)
    assert not any(value.requires_grad for value in expected.values())


def test_the_ninth_configuration_in_one_process_compiles(monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    compute = Compute(torch.device("cpu"), compiles=True)
    assert [len(compute.compiled(torch.neg)(torch.zeros(size))) for size in range(2, 12)] == list(range(2, 12))


def test_each_members_reward_is_predicted():
    agent = toy_agent("maddpg", actuators=2, latent_weight=0, recall_weight=0, n_step=1)
    (prediction,) = agent.auxiliaries
    answer(prediction.predictor, [1, 2] + [0] * agent.layout.features)
    batch, features = toy_batch(agent)._replace(reward=tensor([[5.0, 2]] * 4)), torch.randn(2, 4, agent.layout.features)
    assert prediction.loss(batch, features, features).item() == approx((4**2 + 0) / 2)


@pytest.mark.parametrize(
    ("agent", "recalled", "last_action", "error"), [("tqc", [0.5], -1.0, 1.5**2), ("qr-dqn", [1, 0, 0], 2.0, 2 / 3)]
)
def test_the_last_action_is_recalled_and_a_choice_among_several_as_one_hot(agent, recalled, last_action, error):
    agent = toy_agent(agent, latent_weight=0, recall_weight=0.1, n_step=1)
    (prediction,) = agent.auxiliaries
    answer(prediction.predictor, [1] + [0] * agent.layout.features)
    answer(prediction.recaller, recalled)
    batch = toy_batch(agent)._replace(last_action=torch.full((4, 1), last_action))
    features = torch.randn(2, 4, agent.layout.features)
    assert prediction.loss(batch, features, features).item() == approx(0.1 * error)


def test_curl_by_hand():
    agent = toy_agent(auxiliary="curl")
    (curl,) = agent.auxiliaries
    nn.init.eye_(curl.bilinear.weight)
    batch, axes = toy_batch(agent, size=2), torch.eye(2, agent.layout.features)
    shown = []
    agent.momentum_encoder.register_forward_hook(lambda _, inputs, keys: (shown.append(inputs[0]), axes)[1])
    # The first view's features score 2 and 0 with their own keys, and 0 with the other's.
    loss = curl.loss(batch, torch.stack([axes * tensor([[2.0], [0]]), axes * 9]), axes[None])
    assert loss.item() == approx((math.log(1 + math.exp(-2)) + math.log(2)) / 2)
    assert torch.equal(shown[0], batch.obs[1])


def test_bfloat16_rounds_factors_and_keeps_a_heads_sums():
    agent, batch = from_state("sac", dtype=torch.bfloat16, noise_hold=2)
    answer(agent.critic, [200.25, 200.25])
    with agent.precision():
        assert critic_metrics(agent, batch)["value"] == 200.25
    others = {name for name, tensor in agent.networks.tensors().items() if tensor.dtype != torch.float32}
    assert others == {"held_noise.steps_left"}


def test_exploration_noise_is_held_for_k_steps_with_chances_of_one_over_k_squared():
    agent, drawn = toy_agent("tqc", obs="state", noise_hold=3, envs=2), ([], [])
    for _ in range(3000):
        for lane in (0, 1):
            drawn[lane].append(agent.acting.exploration.noise(0, [lane])[lane].item())
    lengths = [len(list(run)) for lane in drawn for _, run in groupby(lane)]
    assert np.bincount(lengths) / len(lengths) == approx(np.array([0, 36, 9, 4]) / 49, abs=0.02)
    assert not set(drawn[0]) & set(drawn[1]) and np.std(drawn) == approx(1, abs=0.05)
