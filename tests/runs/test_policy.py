"""Using what was trained."""

import json
import re
import shutil
import sys
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box
from helpers import CARTPOLE, TINY, answer, for_agent, frame_shape, toy_agent, weights
from toys import Robot, Spot

import pixelrl
from pixelrl.envs.make import make_env
from pixelrl.imaging.sheets import enlarge
from pixelrl.runs.policy import open_policy
from pixelrl.spec import PartSpec
from pixelrl.storage.policy_file import save_policy
from pixelrl.storage.run_folder import RunFolder, policy_header
from pixelrl.support.files import read_rows
from pixelrl.support.numbers import score_text

TOY = TINY | {"frames": 24, "warmup_frames": 8, "rollout_steps": 8}


def test_eval_repeats_the_runs_scores_and_films_it(cartpole_run, cli):
    run = Path(shutil.copytree(cartpole_run, "run"))
    status, text = cli("eval", run, "--shift", "none", "colour", "--video", "talk.mp4")
    assert status == 0
    for row in read_rows(run / "eval.csv"):
        assert f"{row['shift']}  score {score_text(float(row['return_mean']))}" in text
    during_training = [
        row | {"backgrounds": "", "render": "", "gb_data": "", "format_version": "4"}
        for row in read_rows(run / "eval_episodes.csv")
    ]
    assert read_rows(run / "later_episodes.csv") == during_training[::-1]
    video = cv2.VideoCapture("talk.mp4")
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == 1 + 120 // RunFolder(run).config().action_repeat
    assert video.read()[1].shape == (480, 960, 3)
    assert b"vp09" in Path("talk.mp4").read_bytes(), "a codec that browsers play"


def test_another_renderer_is_reported(cartpole_run, cli):
    meta = Path(shutil.copytree(cartpole_run, "run")) / "meta.json"
    meta.write_text(meta.read_text().replace('"renderer": "', '"renderer": "other '))
    assert "was trained on other" in cli("eval", "run")[1]
    assert "may not repeat bit for bit" in cli("train", "--out", "run", "--resume")[1]


def test_a_loaded_policy_stacks_and_resizes_and_earns_the_same_score(cartpole_run):
    policy, total = pixelrl.load(cartpole_run), 0
    policy.act(np.full((9, 9), 255, np.uint8))
    policy.reset()
    with closing(make_env(RunFolder(cartpole_run).config().environment, "evaluation")) as env:
        step = env.reset(0)
        while not step.last:
            step = env.step(policy.act(enlarge(step.frame, 64)))
            total += step.reward
    assert total == pytest.approx(float(read_rows(cartpole_run / "eval.csv")[-1]["return_mean"]), abs=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        for_agent("tqc", **TOY, aug="crop"),
        for_agent("td3", **TOY, aug="translate", preset="standard"),
        for_agent("qr-dqn", **TOY),
        for_agent("rbf-dqn", **TOY),
        for_agent("maddpg", **TOY),
        for_agent("ppo", **TOY) | {"task": "gym:Pendulum-v1", "obs": "state"},
    ],
    ids=lambda settings: settings["agent"],
)
def test_onnx_acts_as_the_loaded_policy_does(cli, settings):
    run = pixelrl.train(**settings).out
    assert cli("export", run)[0] == 0
    session = onnxruntime.InferenceSession(run / "policy.onnx")
    assert ("16 x 16" in session.get_modelmeta().custom_metadata_map.get("resizing", "")) == ("obs" not in settings)
    policy, said = pixelrl.load(run), session.get_modelmeta().custom_metadata_map
    assert policy.expects == policy_header(run / "policy.safetensors")["expects"]
    assert policy.expects.items() <= said.items() and said["task"] == settings["task"]
    assert ("camera" in said and "16 x 16" in said["pictures"]) == ("obs" not in settings)
    frame = np.random.default_rng(1).integers(256, size=frame_shape(policy), dtype=np.uint8)
    stack = np.stack([frame] * policy._spec.frame_stack).reshape(1, -1, *frame.shape[-3:])
    (action,) = session.run(None, {"obs": stack.astype(np.float32) if frame.ndim == 1 else stack})
    assert action[0] == pytest.approx(policy.act(frame), abs=1e-3)


def test_whole_number_actions_come_whole_from_the_policy_and_from_onnx(cli):
    class Gears(Spot):
        def __init__(self):
            super().__init__()
            self.action_space = Box(0, 2, (1,), np.int64)

    run = pixelrl.train(Gears, **TINY, frames=24, warmup_frames=8).out
    stored, network = open_policy(run, allow_imports=False)
    answer(network, [3.0, 0.0])  # a mean of 0.995, which cutting off the fraction would turn into gear 1
    save_policy(run / "policy.safetensors", network, stored.config, stored.spec, stored.frames, True)
    assert cli("export", run)[0] == 0
    stack = np.zeros((1, stored.spec.frame_stack, 16, 16, 3), np.uint8)
    ((exported,),) = onnxruntime.InferenceSession(run / "policy.onnx").run(None, {"obs": stack})
    for action in (exported, pixelrl.load(run).act(stack[0, 0])):
        assert action.tolist() == [2] and action.dtype == np.int64


@pytest.mark.parametrize("frozen", [True, False])
def test_a_trained_encoder_starts_another_run(cartpole_run, frozen):
    run = pixelrl.train(**CARTPOLE, seed=2, encoder_from=cartpole_run, freeze_encoder=frozen).out
    gaps = [(weights(run)[k] - v).abs().max() for k, v in weights(cartpole_run).items() if k.startswith("encoder.")]
    assert max(gaps) == 0 if frozen else 0 < max(gaps) < 0.05
    with pytest.raises(pixelrl.InputError, match="--image-size '16'"):
        pixelrl.train(encoder_from=cartpole_run)


def test_snapshots_are_policies():
    run = pixelrl.train(**for_agent("tqc", **TOY, snapshot_every=12)).out
    early, last = sorted(run.glob("snapshots/*"))
    image = np.eye(16, dtype=np.uint8) * 255
    assert pixelrl.load(early).act(image) != pixelrl.load(last).act(image) == pixelrl.load(run).act(image)


def test_opening_a_run_imports_nothing_that_it_names(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from torch import nn\n\ndef Net(channels, size):\n    return nn.Conv2d(channels, 2, 8, 8)\n"
    )
    run = pixelrl.train(**for_agent("tqc", **TOY, encoder="mine:Net")).out
    del sys.modules["mine"]
    for command in (["eval", run], ["export", run], ["train", "--resume", "--out", run]):
        status, text = cli(*command)
        assert status == 2 and "--allow-imports" in text
    with pytest.raises(pixelrl.InputError, match="mine:Net"):
        pixelrl.load(run)
    assert cli("report", run)[0] == 0
    assert "mine" not in sys.modules
    assert cli("eval", run, "--allow-imports")[0] == 0


def test_a_pickle_is_not_a_policy(cli):
    torch.save({"weight": torch.zeros(1)}, "policy.safetensors")
    status, text = cli("eval", "policy.safetensors")
    assert status == 2 and "not a pixelrl policy" in text


def test_scores_on_other_backgrounds_stand_beside_each_other(cli):
    run = pixelrl.train(**CARTPOLE, eval_shifts="background").out
    for name, level in (("white", 255), ("red", (0, 0, 255))):
        cv2.imwrite(f"{name}.png", np.full((8, 8, 3), level, np.uint8))
        assert cli("eval", run, "--shift", "background", "--backgrounds", f"./{name}.png")[0] == 0
    assert cli("report", run)[0] == 0
    (row,) = read_rows(run / "tables/seeds.csv")
    assert list(row)[-5:-1] == ["none", "background", "background (white.png)", "background (red.png)"]
    returns = [float(each["return"]) for each in read_rows(run / "later_episodes.csv")]
    assert list(map(float, list(row.values())[-3:-1])) == pytest.approx(returns, rel=0.02) and len(set(returns)) == 2


def test_scores_on_the_other_renderer_stand_apart_with_their_picture(cartpole_run, cli):
    run = Path(shutil.copytree(cartpole_run, "run"))
    (run / "meta.json").write_text(json.dumps(json.loads((run / "meta.json").read_text()) | {"renderer": "a card"}))
    status, text = cli("eval", run, "--render", "stock")
    assert status == cli("report", run)[0] == 0 and "trained on a card" in text
    (row,) = read_rows(run / "tables/seeds.csv")
    assert list(row)[-4:-1] == ["none", "colour", "none (stock)"]
    assert len(set(re.findall(r'"scene"><img src="(.*?)"', (run / "report.html").read_text()))) == 3


@pytest.mark.parametrize("shows", ["overlay", "chroma_key"])
def test_testing_on_a_picture_that_training_showed_is_warned_of(cli, shows):
    for folder, levels in (("train", (1, 2)), ("test", (2, 3)), ("new", (4,))):
        Path(folder).mkdir()
        for level in levels:
            cv2.imwrite(f"{folder}/{folder}{level}.png", np.full((8, 8, 3), level, np.uint8))
    run = pixelrl.train(**CARTPOLE | {"frames": 16, "warmup_frames": 0, "aug": f"{shows}(folder=train)"}).out
    said = [cli("eval", run, "--shift", "background", "--backgrounds", folder)[1] for folder in ("test", "new")]
    assert "training shows 1 of the files in test too" in said[0] and "Warning" not in said[1]


def test_a_team_of_one_takes_its_view_in_a_list_or_in_an_array():
    agent = toy_agent("maddpg", spec={"parts": (PartSpec("0", (16, 16, 3)),), "private_views": 1})
    policy = pixelrl.Policy(agent.policy.requires_grad_(False), agent.spec, 1)
    views = np.random.default_rng(0).integers(256, size=(1, 16, 16, 3), dtype=np.uint8)
    assert policy.act(views) == policy.act(list(views))


@pytest.mark.parametrize("reading", [np.nan, np.inf])
def test_a_reading_that_is_not_finite_is_refused_and_leaves_no_trace(reading):
    run = pixelrl.train(Robot, **TINY, frames=24, warmup_frames=8, vectors="joints", last_actions=1).out
    upset, calm, obs = pixelrl.load(run), pixelrl.load(run), Robot().reset(seed=0)[0]
    assert upset.act(obs) == calm.act(obs)
    with pytest.raises(pixelrl.InputError, match="joints holds NaN or infinity"):
        upset.act(obs | {"joints": np.float32([reading, 1])})
    assert upset.act(obs) == calm.act(obs)
