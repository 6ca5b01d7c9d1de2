"""Users' code during training, and learning beside the simulator."""

import shutil
import sys
import threading
import time
from pathlib import Path

import numpy as np
import optuna
import pytest
import torch
from helpers import CARTPOLE, QUICK, ROOT, events, flags, for_agent, history, same_weights
from toys import Spot

import pixelrl
from pixelrl.agents.acting import Acting
from pixelrl.agents.agent import Agent
from pixelrl.backend.process import usable_cores
from pixelrl.support.files import read_rows
from pixelrl.training.learner import Learner

SHORT = for_agent("tqc", **QUICK) | {"frames": 200, "eval_episodes": 1, "eval_every": 50}
two_cores = pytest.mark.skipif(usable_cores(logical=True) < 2, reason="needs two cores")


class Diary(pixelrl.Callback):
    def __init__(self, stop_at=None):
        self.entries, self.stop_at = [], stop_at

    def write(self, *entry):
        self.entries.append(entry)
        return entry[:2] == self.stop_at

    def on_start(self, run):
        return self.write("start", run.frames)

    def on_episode(self, run):
        return self.write("episode", run.frames, run.episode_return)

    def on_evaluation(self, run, score):
        return self.write("evaluation", run.frames, score)

    def on_end(self, run):
        return self.write("end", run.frames, (run.out / "policy.safetensors").exists())


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return pixelrl.train(**SHORT, out=tmp_path_factory.mktemp("whole")).out


def test_the_hooks_see_what_the_logs_hold_and_change_no_weight(whole):
    run = pixelrl.train(**SHORT, callbacks=[diary := Diary()]).out
    assert diary.entries[0] == ("start", 0) and diary.entries[-1] == ("end", 200, True)
    for kind, table, column in (("episode", "train.csv", "episode_return"), ("evaluation", "eval.csv", "return_mean")):
        logged = [(int(row["frames"]), float(row[column])) for row in read_rows(run / table)]
        np.testing.assert_allclose([entry[1:] for entry in diary.entries if entry[0] == kind], logged, atol=0.01)
    assert same_weights(run, whole)


@pytest.mark.parametrize("stop_at", [("start", 0), ("episode", 135), ("evaluation", 150)])
def test_a_hook_ends_the_run_with_everything_saved(whole, stop_at):
    result = pixelrl.train(**SHORT, callbacks=[Diary(stop_at)])
    assert result.frames == stop_at[1] and pixelrl.evaluate(result.out, Spot).score == pytest.approx(
        result.score, abs=0.01
    )
    assert same_weights(pixelrl.train(out=result.out, resume=True, allow_imports=True).out, whole)


def test_a_callback_that_raises_loses_nothing(whole, cli):
    Path("mine.py").write_text(
        "import pixelrl\nclass At(pixelrl.Callback):\n    def on_episode(self, run):\n        1 / (run.frames - 135)\n"
    )
    status, text = cli("train", *flags(SHORT), "--callback", "mine:At", "--out", "run")
    assert status == 2 and "mine.py, line 4" in text and "Traceback" not in text
    assert "Resuming at 135" in cli("train", "--out", "run", "--resume", "--allow-imports")[1]
    assert same_weights(Path("run"), whole) and history(Path("run")) == history(whole)


def test_what_is_no_callback_and_a_misspelt_hook_are_refused():
    class Misspelt(pixelrl.Callback):
        def on_evaluate(self, run, score):
            pass

    for callback, message in ((Diary, "no callback"), ("toys:Spot", "no callback"), (Misspelt(), "'on_evaluation'")):
        with pytest.raises(pixelrl.InputError, match=message):
            pixelrl.train(**SHORT, callbacks=[callback])
    assert not Path("runs").exists()


def test_a_callback_writes_scalars_and_images(cli):
    class Painter(pixelrl.Callback):
        def on_end(self, run):
            for tag, image in {"grey": torch.rand(4, 6), "film": np.zeros((2, 4, 6, 3), np.uint8)}.items():
                run.log_image(tag, image)

    shutil.copy(ROOT / "examples/own_callback.py", ".")
    board = events(pixelrl.train(**SHORT, callbacks=[Painter(), "own_callback:GoodEnough"]).out)
    assert [(board.Images(tag)[0].height, board.Images(tag)[0].width) for tag in ("grey", "film")] == [(4, 6)] * 2
    norms = board.Scalars("mine/encoder_norm")
    assert [event.step for event in norms] == [50, 100, 150, 200] and norms[0].value != norms[-1].value


def test_the_optuna_example_prunes(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    from tune_with_optuna import tune

    settings = {name: value for name, value in SHORT.items() if name not in ("lr", "discount")}
    for lower, state, frames in ((-9, "COMPLETE", 200), (9, "PRUNED", 50)):
        (trial,) = tune(1, optuna.pruners.ThresholdPruner(lower), **settings, out=state).trials
        assert trial.state.name == state and trial.params.keys() == {"lr", "discount"}
        assert read_rows(Path(state) / "eval.csv")[-1]["frames"] == str(frames)


def test_losses_are_logged_as_means_at_a_steady_rate(monkeypatch):
    losses, update = [], Agent.update

    def noted(agent, batch, frames):
        metrics = update(agent, batch, frames)
        losses.extend([metrics["critic_loss"].item()] * bool(frames))
        return metrics

    monkeypatch.setattr(Agent, "update", noted)
    logged = history(pixelrl.train(**SHORT | {"frames": 350, "eval_every": 0}).out)["update/critic_loss"]
    assert [step for step, _ in logged] == [220, 320, 350] and len(losses) == 120
    assert [value for _, value in logged] == pytest.approx([np.mean(losses[at : at + 50]) for at in (0, 50, 100)])


@two_cores
@pytest.mark.parametrize("settings", [CARTPOLE | {"update_every": 7}, SHORT | {"envs": 3}], ids=["suite", "workers"])
def test_neither_threads_nor_timing_change_a_bit(settings, monkeypatch):
    in_turn, threads, update = pixelrl.train(**settings).out, set(), Learner._update

    def slow(*arguments):
        threads.add(threading.current_thread())
        time.sleep(0.03 * np.random.default_rng().random())
        update(*arguments)

    monkeypatch.setattr(Learner, "_update", slow)
    overlapped = pixelrl.train(**settings | {"threads": 2, "checkpoint_every": 33}).out
    assert threads and threading.main_thread() not in threads
    assert same_weights(overlapped, in_turn) and history(overlapped) == history(in_turn)


@two_cores
def test_the_simulator_goes_on_while_an_update_runs(monkeypatch):
    stepped, waits, update = threading.Event(), [], Learner._update

    class Signalling(pixelrl.Callback):
        def on_step(self, run):
            if run.frames == 130:
                stepped.set()

    def held_up(*arguments):
        waits.append(stepped.wait(60))  # the first burst begins at frame 120
        update(*arguments)

    monkeypatch.setattr(Learner, "_update", held_up)
    pixelrl.train(**SHORT | {"threads": 2}, callbacks=[Signalling()])
    assert waits == [True] * 5


def test_several_environments_are_acted_on_as_one_batch(monkeypatch):
    if sys.platform == "win32":
        pytest.skip("workers need POSIX")
    calls, act = [], Acting.act
    monkeypatch.setattr(Acting, "act", lambda agent, *given: calls.append(given[2]) or act(agent, *given))
    pixelrl.train(**SHORT | {"envs": 2, "frames": 120})
    assert calls[-10:] == [[0, 1]] * 10


def test_a_callback_is_given_all_that_tensorboard_gets():
    class Mirror(pixelrl.Callback):
        def on_start(self, run):
            self.scalars, self.shapes = {}, {}

        def on_scalars(self, run, scalars):
            for tag, value in scalars.items():
                self.scalars.setdefault(tag, []).append((run.frames, pytest.approx(value, rel=1e-5)))
            run.log_scalar("echo", 1)

        def on_image(self, run, tag, image):
            self.shapes[tag] = image.shape

    shutil.copy(ROOT / "examples/own_callback.py", ".")
    settings = SHORT | {"log_images": True, "frames": 130, "eval_every": 0}
    board = events(pixelrl.train(**settings, callbacks=[mirror := Mirror(), "own_callback:GoodEnough"]).out)
    tags = set(board.Tags()["scalars"]) - {"echo"}
    assert tags > {"update/critic_loss", "value/earned", "mine/encoder_norm"}
    assert mirror.scalars == {tag: [(event.step, event.value) for event in board.Scalars(tag)] for tag in tags}
    assert mirror.shapes.keys() == set(board.Tags()["images"])
    assert mirror.shapes["eval/rollout"] == (6, 192, 192, 3) and len(mirror.shapes["views/raw"]) == 3


def test_the_wandb_example_mirrors_a_run_offline(monkeypatch, tmp_path):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))
    wandb = pytest.importorskip("wandb")
    shutil.copy(ROOT / "examples/track_with_wandb.py", ".")
    run = pixelrl.train(**SHORT | {"log_images": True, "eval_every": 0}, callbacks=["track_with_wandb:WandB"]).out
    wandb.teardown()
    (stored,) = run.glob("wandb/offline-run-*/*.wandb")
    assert all(tag.encode() in stored.read_bytes() for tag in [*events(run).Tags()["scalars"], "hidden_size"])
    assert {path.suffix for path in stored.parent.glob("files/media/**/*.*")} == {".png", ".gif"}
