"""Several cameras and a vector, from the replay to the exported policy."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import QUICK, TINY, events, for_agent, history, same_weights, toy_agent, toy_batch
from toys import Robot
from twins import kernels

import pixelrl
from pixelrl.augment.compose import augmentation_of_parts
from pixelrl.build.replay import make_feed, make_ring
from pixelrl.bundle import Bundle, each
from pixelrl.encoders.several import Standardised
from pixelrl.imaging.reading import resized
from pixelrl.replay.reward_scale import RewardScale
from pixelrl.settings.agents import AGENTS
from pixelrl.spec import EnvSpec, PartSpec
from pixelrl.support.streams import Streams

ROBOT = {"task": "gym:toys:Robot-v0", "vectors": "joints"}
SHORT = TINY | {
    "frames": 40,
    "warmup_frames": 10,
    "update_every": 5,
    "rollout_steps": 10,
    "replay_capacity": 20,
}
PARTS = (
    PartSpec("a", (16, 16, 3)),
    PartSpec("b", (2, 16, 16, 3)),
    PartSpec("depth", (16, 16, 3), depth=True),
    PartSpec("v", (5,)),
)
SPEC = EnvSpec(PARTS, 2, (-1,), (1,))


def on_robot(agent="tqc", **settings):
    return for_agent(agent, **SHORT | settings) | ROBOT | {"env_args": {"discrete": agent == "qr-dqn"}}


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    settings = for_agent("tqc", **QUICK) | ROBOT | {"frames": 900, "log_images": True}
    return pixelrl.train(**settings, out=tmp_path_factory.mktemp("robot"))


def test_a_task_that_needs_two_cameras_and_a_vector_is_learned_on_the_fast_operations(learned):
    assert learned.score > 4.2, "with any part unseen, the best is 3.33"
    meta = json.loads((learned.out / "meta.json").read_text())
    assert {"motion_convolution", "read_out", "perceptrons"} <= set(meta["operations"])
    assert meta["updates"].endswith("recorded") and meta["pixels"] == "16 px, with vectors joints"
    kinds = ("views/raw", "views/weak", "encoder/feature_maps", "critic/saliency")
    assert {f"{kind}/{name}" for kind in kinds for name in ("front", "wrist")} <= set(
        events(learned.out).Tags()["images"]
    )


def test_the_policy_and_its_onnx_take_the_environments_observation(cli, learned):
    policy, robot = pixelrl.load(learned.out), Robot()
    assert cli("export", learned.out)[0] == 0
    session = onnxruntime.InferenceSession(learned.out / "policy.onnx")
    assert "Map [0.0] to 0 and [5.0] to 255" in session.get_modelmeta().custom_metadata_map["obs.wrist"]
    for seed in range(6):
        seen, _ = robot.reset(seed=seed)
        assert (action := policy.act(seen)) == pytest.approx(robot.signs.mean(), abs=0.33)
        depth = np.dstack([resized((seen["wrist"] * 51 + 0.5).astype(np.uint8), 16)] * 3)
        inputs = {f"obs.{name}": value[None, None] for name, value in (seen | {"wrist": depth}).items()}
        assert session.run(None, inputs)[0][0] == pytest.approx(action, abs=1e-3)
    for partial in (seen["front"], {"front": seen["front"]}):
        with pytest.raises(pixelrl.InputError, match="takes a dict with front, wrist, joints"):
            policy.act(partial)
    assert cli("eval", learned.out, "--allow-imports", "--video", "robot.avi")[0] == 0


@pytest.mark.parametrize(
    "settings",
    [
        *map(on_robot, AGENTS),
        on_robot(preset="standard", auxiliary="prediction+curl", aug="crop(size=15)", strong_aug="conv"),
        on_robot(state_critic=True, next_obs_aug="same"),
        on_robot(next_obs_aug="clean", aug="translate"),
    ],
    ids=lambda settings: settings.get("aug") or settings.get("next_obs_aug") or settings["agent"],
)
def test_every_agent_resumes_exactly(settings, capsys):
    whole = pixelrl.train(**settings, eval_every=23, out="whole").out
    assert "front (3, 16, 16, 3), wrist as depth (3, 16, 16, 3), joints (3, 2)" in capsys.readouterr().err
    pixelrl.train(**settings | {"frames": 23}, eval_every=23, out="cut")
    resumed = pixelrl.train(**settings, out="cut", resume=True).out
    assert same_weights(resumed, whole) and history(resumed) == history(whole)


def test_each_camera_gets_its_own_draw_and_depth_keeps_its_levels():
    image = torch.randint(256, (8, 2, 16, 16, 3), dtype=torch.uint8)
    stacks, rng = Bundle({"a": image, "b": image, "depth": image, "v": torch.rand(8, 2, 5)}), np.random.default_rng(0)
    moved = augmentation_of_parts("shift", SPEC)(stacks, rng)
    assert not torch.equal(moved["a"], moved["b"]) and not torch.equal(moved["depth"], image)
    assert torch.equal(moved["v"], stacks["v"])
    for colours in ("jitter", "oneof(conv,overlay)", "intensity+noise+grayscale", "cutout_colour(p=0.9)"):
        recoloured = augmentation_of_parts(colours, SPEC)(stacks, rng)
        assert torch.equal(recoloured["depth"], image) and not torch.equal(recoloured["a"], image)


def test_the_cpp_shifts_each_part_as_pytorch_does():
    ring, rng, views = make_ring(SPEC, 9), np.random.default_rng(0), []
    for step in range(9):
        frame = SPEC.for_each(lambda part: rng.integers(256, size=part.shape).astype(part.dtype))
        ring.write(frame, None, np.zeros(1) if step % 4 else None, 0.0, False)
    for compute in ({}, {"kernels": kernels()}):
        agent = toy_agent(spec={"parts": PARTS}, frame_stack=2, compute=compute, recency=3)
        feed = make_feed(agent.config, agent, ring, Streams(1))
        views.append(next(feed.batches(1)).obs)
    assert feed.sampler.viewer.shift_pad and feed.drawer.recency == 3
    assert all(each(torch.equal, *views).named.values())


def test_a_vector_is_standardised_by_all_that_was_noticed():
    batches, encoder = (
        torch.randn(4, 50, 2, 3) * torch.tensor([100, 0.01, 0]) + torch.arange(4.0).view(4, 1, 1, 1),
        Standardised(3),
    )
    for batch in batches:
        encoder.notice(batch)
    variance, mean = torch.var_mean(encoder(batches.flatten(0, 1)).view(-1, 3), dim=0, correction=0)
    assert mean.tolist() == pytest.approx([0] * 3, abs=1e-4) and variance.tolist() == pytest.approx([1] * 3, abs=1e-4)


@pytest.mark.parametrize("agent", ["tqc", "ppo"])
def test_rewards_a_thousand_times_larger_or_smaller_give_the_same_weights(agent):
    def trained(scale, **settings):
        return pixelrl.train(**on_robot(agent, **settings) | {"env_args": {"reward_scale": scale}}).out

    usual = trained(1)
    assert same_weights(trained(1024), usual) and same_weights(trained(1 / 1024), usual)
    assert not same_weights(trained(1024, scale_rewards=False), usual)


@pytest.mark.parametrize("agent", ["tqc", "ppo"])
def test_rewards_too_small_for_float32_teach_as_rewards_of_zero_do(agent):
    tiny, zero = (pixelrl.train(**on_robot(agent) | {"env_args": {"reward_scale": scale}}) for scale in (1e-60, 0.0))
    assert same_weights(tiny.out, zero.out)


def test_a_rare_reward_keeps_its_size_and_an_outlier_is_bounded():
    scale = RewardScale()
    for reward in [0] * 999 + [5]:
        scale.notice(reward)
    assert scale.divisor == 5
    for reward in [1] * 9999 + [-300]:
        scale.notice(reward)
    assert scale.divisor == 30


def test_the_critic_loss_compiles_without_a_graph_break():
    agent = toy_agent(spec={"parts": PARTS}, trunk_size=8, strong_aug="conv", last_actions=2)
    batch, noise = toy_batch(agent), torch.zeros(4, 4, 1)
    compiled = torch.compile(agent.updater._critic_loss, backend="eager", fullgraph=True)
    assert torch.equal(compiled(batch, noise)[0], agent.updater._critic_loss(batch, noise)[0])
