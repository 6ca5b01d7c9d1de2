"""A run, its folder, and faults along the way."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CARTPOLE, TINY, events, flags, history, same_weights, weights
from PIL import Image
from toys import Spot

import pixelrl
from pixelrl.agents.acting import Acting
from pixelrl.agents.agent import Agent
from pixelrl.build import trainer
from pixelrl.envs.suite.simulator import SuiteSimulator
from pixelrl.storage.run_folder import RunFolder
from pixelrl.support.files import read_rows


def test_the_folder_follows_the_contract(cartpole_run):
    episodes, evaluations = read_rows(cartpole_run / "train.csv"), read_rows(cartpole_run / "eval.csv")
    assert list(episodes[0])[:5] == ["frames", "agent_steps", "updates", "seconds", "episode_return"]
    assert [(row["frames"], row["agent_steps"]) for row in episodes] == [("120", "30"), ("240", "60"), ("360", "90")]
    assert list(evaluations[0]) == ["frames", "seconds", "shift", "return_mean", "return_std", "episodes"]
    assert [(row["frames"], row["shift"]) for row in evaluations] == [("400", "colour"), ("400", "none")]
    meta = json.loads((cartpole_run / "meta.json").read_text())
    assert meta["format_version"] == 4 and meta.keys() >= {"versions", "renderer", "precision", "hardware"}
    kinds = {path.suffix for path in cartpole_run.rglob("*") if path.is_file()}
    assert kinds <= {".yaml", ".json", ".csv", ".safetensors", ".png", ".pixelrl", ""}


def test_tensorboard_has_scalars_images_and_an_animation(cartpole_run):
    board = events(cartpole_run)
    updates = {f"update/{name}" for name in ("critic_loss", "actor_loss", "temperature", "quantile_spread")}
    assert set(board.Tags()["scalars"]) >= updates | {"eval/return", "train/episode_return", "speed/frames_per_second"}
    for tag in ("views/raw", "views/weak", "views/strong", "views/target", "encoder/feature_maps", "critic/saliency"):
        assert np.array(Image.open(io.BytesIO(board.Images(tag)[0].encoded_image_string))).std() > 3
    assert Image.open(io.BytesIO(board.Images("eval/rollout")[0].encoded_image_string)).n_frames > 5


def test_config_yaml_repeats_the_run_and_flags_win_over_it(cartpole_run, cli, tmp_path):
    assert cli("train", "--config", cartpole_run / "config.yaml", "--out", "again")[0] == 0
    assert same_weights(cartpole_run, tmp_path / "again") and history(cartpole_run) == history(tmp_path / "again")
    assert not same_weights(cartpole_run, pixelrl.train(config=cartpole_run / "config.yaml", seed=2).out)


def test_evaluation_images_and_checkpoints_leave_the_weights_alone(cartpole_run):
    other = {
        "eval_every": 100,
        "eval_episodes": 2,
        "eval_shifts": "light",
        "checkpoint_every": 70,
        "snapshot_every": 90,
    }
    for images in (True, False):
        assert same_weights(
            cartpole_run, pixelrl.train(config=cartpole_run / "config.yaml", log_images=images, **other).out
        )


def test_arms_differ_in_the_augmentation_alone():
    plain, drawn = (pixelrl.train(**CARTPOLE, aug=aug).out for aug in ("none", "shift(p=0)"))
    assert same_weights(plain, drawn)
    assert not same_weights(plain, pixelrl.train(**CARTPOLE, aug="jitter").out)


def test_a_run_is_never_overwritten(cartpole_run, cli):
    before = {path: path.read_bytes() for path in cartpole_run.rglob("*") if path.is_file()}
    status, text = cli("train", "--out", cartpole_run)
    assert status == 2 and "--resume" in text
    assert before == {path: path.read_bytes() for path in cartpole_run.rglob("*") if path.is_file()}


def test_runs_that_start_together_get_a_folder_each(monkeypatch):
    """The second starts while the first is still building its agent."""
    make, others = trainer.make_trainer, []

    def interrupted(*arguments):
        monkeypatch.setattr(trainer, "make_trainer", make)
        others.append(pixelrl.train(**CARTPOLE).out)
        return make(*arguments)

    monkeypatch.setattr(trainer, "make_trainer", interrupted)
    assert pixelrl.train(**CARTPOLE).out.name == f"{others[0].name}-2"
    assert pixelrl.train(**CARTPOLE, resume=True).out.name == f"{others[0].name}-2"


def test_a_default_folder_that_cannot_be_made_is_named(cli):
    Path("runs").symlink_to("nowhere")
    status, text = cli("train", *flags(CARTPOLE))
    assert status == 2 and "Cannot write to runs/" in text


def test_a_frozen_encoder_keeps_its_batch_norms_statistics():
    Path("normed.py").write_text(
        "from torch import nn\n"
        "def Normed(channels, size):\n"
        "    return nn.Sequential(nn.BatchNorm2d(channels), nn.Conv2d(channels, 8, size))\n"
    )
    for frozen in (True, False):
        stored = weights(pixelrl.train(**CARTPOLE, encoder="normed:Normed", freeze_encoder=frozen).out)
        assert (stored["encoder.module.0.running_var"] == 1).all() == frozen


def test_a_run_too_short_for_a_burst_still_updates():
    class Counting(pixelrl.Callback):
        def on_end(self, run):
            self.updates = run.updates

    pixelrl.train(**CARTPOLE | {"frames": 40, "warmup_frames": 20}, callbacks=[counting := Counting()])
    assert counting.updates == 1


def test_two_processes_cannot_share_a_folder(cli, tmp_path):
    with RunFolder(tmp_path / "run").lock():
        status, text = cli("train", *flags(CARTPOLE), "--out", "run", "--resume")
    assert status == 2 and "Another process" in text


@pytest.mark.parametrize("options", [{"state_critic": True}, {"obs": "state"}, {"discount_heads": 3}], ids=str)
def test_options_train_and_other_benchmarks_are_labelled(options):
    run = pixelrl.train(**CARTPOLE | options | {"log_images": True}).out
    assert int(read_rows(run / "train.csv")[-1]["updates"]) > 0
    assert ("state" in json.loads((run / "meta.json").read_text())["pixels"]) == ("discount_heads" not in options)


@pytest.mark.parametrize(
    ("victim", "named"),
    [
        ("target_critic", "the target"),
        ("critic", "the value"),
        ("predictor", "the prediction loss"),
        ("actor", "the target"),
    ],
)
def test_a_nan_is_named_and_the_last_checkpoint_survives(cli, monkeypatch, tmp_path, victim, named):
    update = Agent.update

    def poisoned(agent, batch, frames):
        if frames > 320:
            for tensor in agent.networks.parts()[victim].state_dict().values():
                tensor.fill_(torch.nan)
        return update(agent, batch, frames)

    with monkeypatch.context() as patch:
        patch.setattr(Agent, "update", poisoned)
        status, text = cli("train", *flags(CARTPOLE), "--checkpoint-every", 300, "--out", "run")
    assert status == 1 and f"{named} went NaN" in text and "at 300 frames is intact" in text
    assert same_weights(pixelrl.train(out="run", resume=True).out, pixelrl.train(**CARTPOLE).out)


def test_a_nan_action_is_not_taken_for_a_physics_error(monkeypatch):
    monkeypatch.setattr(Acting, "act", lambda *_: np.full((1, 1), np.nan))
    with pytest.raises(pixelrl.TrainingError, match="the action went NaN"):
        pixelrl.train(**CARTPOLE)


def test_a_physics_error_ends_the_episode_and_is_counted(monkeypatch):
    hold, calls = SuiteSimulator.hold, iter(range(10**6))

    def diverging(simulator, action, frames):
        if next(calls) == 62:
            simulator.physics.data.qvel[:] = 1e30
        return hold(simulator, action, frames)

    monkeypatch.setattr(SuiteSimulator, "hold", diverging)
    rows = read_rows(pixelrl.train(**CARTPOLE).out / "train.csv")
    assert [(row["episode_frames"], row["physics_errors"]) for row in rows] == [
        ("120", "0"),
        ("120", "0"),
        ("12", "1"),
        ("120", "1"),
    ]


def test_a_reset_that_diverges_is_counted_and_tried_again(monkeypatch):
    from dm_control.suite.cartpole import Balance

    initialise, calls = Balance.initialize_episode, iter(range(10**6))

    def diverging(task, physics):
        initialise(task, physics)
        if next(calls) == 3:
            physics.data.qpos[:] = np.nan
            physics.step()

    monkeypatch.setattr(Balance, "initialize_episode", diverging)
    assert [row["physics_errors"] for row in read_rows(pixelrl.train(**CARTPOLE).out / "train.csv")] == ["0", "1", "1"]


def test_blank_frames_are_caught_at_the_start(monkeypatch, tmp_path):
    monkeypatch.setattr(Spot, "draw", lambda env: (setattr(env, "side", 1), env.image)[1])
    with pytest.raises(pixelrl.TrainingError, match="one colour"):
        pixelrl.train(Spot, **TINY)
    monkeypatch.setattr("pixelrl.envs.render.camera.Camera.render", lambda *_: Spot().image)
    with pytest.raises(pixelrl.TrainingError, match=r"renderer .* blank frames"):
        pixelrl.train(**TINY)
    assert not list(tmp_path.iterdir())


def test_a_training_episode_adds_up_its_starts_and_an_evaluation_has_one(monkeypatch):
    stretches, hold = [], SuiteSimulator.hold

    def earning_one(simulator, action, frames):
        stretches.append(simulator.frames + frames)
        return hold(simulator, action, frames)._replace(reward=float(frames))

    monkeypatch.setattr(SuiteSimulator, "hold", earning_one)
    run = pixelrl.train(
        **CARTPOLE | {"frames": 200, "warmup_frames": 99, "max_episode_frames": 100, "episode_starts": 3}
    )
    rows = [
        (row["frames"], row["episode_frames"], float(row["episode_return"])) for row in read_rows(run.out / "train.csv")
    ]
    assert rows == [("96", "96", 96), ("192", "96", 96)]
    assert max(stretches[:50]) == 32 and run.score == 100


@pytest.mark.parametrize(("encoder", "side_by_side"), [("small", True), ("deep", False)])
def test_it_simulates_while_learning_only_where_pytorch_leaves_a_core(encoder, side_by_side):
    class Asking(pixelrl.Callback):
        def on_start(self, run):
            self.threads, self.has_thread = run.agent.compute.threads, run.learner.thread is not None

    pixelrl.train(**CARTPOLE | {"threads": 2}, encoder=encoder, callbacks=[asking := Asking()])
    assert asking.has_thread == (side_by_side and asking.threads == 2)
