import errno
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import CARTPOLE, PIXELRL, ROOT, TINY, flags, for_agent, frame_shape, history, same_weights
from toys import Spot

import pixelrl
from pixelrl.bundle import leaves, refilled
from pixelrl.settings.agents import AGENTS
from pixelrl.storage.run_folder import RunFolder
from pixelrl.support.files import read_rows
from pixelrl.training.loop import Trainer

# The ring wraps, and checkpoints fall in mid-episode.
WRAPPING = CARTPOLE | {"task": "reacher-easy", "replay_capacity": 30, "checkpoint_every": 70, "eval_every": 150}
WRAPPING |= {"episode_starts": 2}
# Faults of the disk have nothing to do with the simulator, and a toy is quicker.
TOY = WRAPPING | {"task": "gym:toys:Spot-v0", "env_args": "steps=120", "episode_starts": 1, "render": "auto"}


class Killed(BaseException):
    pass


def train_until(frames, monkeypatch, /, **settings):
    step = Trainer.step

    def dying(trainer):
        if trainer.progress.frames >= frames:
            raise Killed
        return step(trainer)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Trainer, "step", dying)
        patch.setattr("pixelrl.training.saver.Saver._can_save_after", lambda *_: False)  # a kill leaves no time to
        pixelrl.train(**settings, out="cut", resume=True)


def assert_resumes_to(whole):
    resumed = pixelrl.train(out="cut", resume=True, allow_imports=True).out
    assert same_weights(resumed, whole)
    assert history(resumed) == history(whole)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return pixelrl.train(**WRAPPING, out=tmp_path_factory.mktemp("whole")).out


@pytest.fixture(scope="module")
def whole_toy(tmp_path_factory):
    return pixelrl.train(**TOY, out=tmp_path_factory.mktemp("toy")).out


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_resumes_bit_for_bit(agent, monkeypatch):
    schedule = {"frames": 60, "warmup_frames": 10, "replay_capacity": 20, "rollout_steps": 8, "checkpoint_every": 13}
    settings = for_agent(agent, **TINY | schedule | {"log_images": True})
    train_until(47, monkeypatch, **settings)
    assert_resumes_to(pixelrl.train(**settings).out)


def test_cuts_before_the_first_checkpoint_in_warm_up_and_after_the_wrap(whole, monkeypatch):
    for frames in (40, 160, 340):
        train_until(frames, monkeypatch, **WRAPPING)
    assert_resumes_to(whole)
    seconds = [float(row["seconds"]) for row in read_rows(Path("cut/train.csv"))]
    assert seconds == sorted(seconds)


@pytest.mark.parametrize("failing", range(40, 50))
def test_a_disk_that_fills_at_any_write_of_a_checkpoint(whole_toy, cli, monkeypatch, failing):
    calls, fsync = iter(range(10**6)), os.fsync

    def filling(descriptor):
        if next(calls) >= failing - 15:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        status, text = cli("train", *flags(TOY), "--out", "cut")
    assert status == 1 and "No space left" in text and "--resume" in text
    assert_resumes_to(whole_toy)


@pytest.mark.parametrize("pattern", ["manifest-*", "agent-*", "replay-*"])
@pytest.mark.parametrize("damage", [lambda data: data[:20], lambda data: data[:-30] + b"7" + data[-29:], None])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(whole_toy, monkeypatch, capsys, pattern, damage):
    train_until(370, monkeypatch, **TOY)
    newest = max(Path("cut/checkpoint").glob(pattern))
    newest.write_bytes(damage(newest.read_bytes()) if damage else b"")
    assert_resumes_to(whole_toy)
    assert f"{newest.name} is damaged" in capsys.readouterr().err


def test_a_damaged_older_chunk_loses_its_own_steps_alone(monkeypatch, capsys):
    train_until(370, monkeypatch, **TOY | {"replay_capacity": 1000})
    oldest = min(Path("cut/checkpoint").glob("replay-*"))
    oldest.write_bytes(b"")
    assert pixelrl.train(out="cut", resume=True, allow_imports=True).frames == 400
    said = capsys.readouterr().err
    assert f"The 19 steps in {oldest.name} are lost" in said and "Resuming at 352" in said
    assert pixelrl.train(out="cut", resume=True, allow_imports=True, frames=480).frames == 480
    assert "lost" not in capsys.readouterr().err


@pytest.mark.parametrize("frames", [130, 370])
def test_rows_that_a_resume_cuts_are_kept_aside(monkeypatch, capsys, frames):
    train_until(frames, monkeypatch, **TOY | {"checkpoint_every": 300})
    before = read_rows(Path("cut/train.csv"))
    pixelrl.train(out="cut", resume=True, allow_imports=True)
    said = capsys.readouterr().err
    assert "moved to cut/interrupted/1" in said and ("before its first checkpoint" in said) == (frames == 130)
    assert read_rows(Path("cut/interrupted/1/train.csv")) == before[-1:]
    assert len(list(Path("cut/interrupted/1").glob("events.cut.*"))) == 1


@pytest.mark.parametrize(("every", "saved"), [(50_000, True), (0, False)])
def test_the_clock_saves_too_unless_checkpoints_are_off(whole_toy, monkeypatch, every, saved):
    monkeypatch.setattr("pixelrl.training.saver.SECONDS_BETWEEN_SAVES", 0)
    train_until(40, monkeypatch, **TOY | {"checkpoint_every": every})
    assert RunFolder(Path("cut")).saved_frames() == 40 * saved


def test_a_finished_run_is_resumed_without_a_step_in_training(whole_toy, monkeypatch):
    monkeypatch.setattr("pixelrl.envs.base.BaseEnv.restore", lambda *_: 1 / 0)
    run = Path(shutil.copytree(whole_toy, "run"))
    assert pixelrl.train(out=run, resume=True, allow_imports=True, eval_episodes=2).frames == 400


def test_with_no_whole_checkpoint_nothing_is_touched(whole, cli):
    run = shutil.copytree(whole, "copy")
    for path in Path(run).glob("checkpoint/agent-*"):
        path.unlink()
    status, text = cli("train", "--out", run, "--resume", "--frames", 500)
    assert status == 2 and "is whole" in text
    shutil.rmtree("copy/checkpoint")
    assert cli("train", "--out", run, "--resume", "--frames", 500)[0] == 2
    assert history(Path(run)) == history(whole)


def test_a_checkpoint_writes_only_what_is_new_and_drops_what_is_overwritten(whole):
    spans = sorted(tuple(map(int, path.stem.split("-")[1:])) for path in whole.glob("checkpoint/replay-*"))
    assert [start for start, _ in spans[1:]] == [stop for _, stop in spans[:-1]]
    assert spans[0][0] > 0 and len(list(whole.glob("checkpoint/agent-*"))) == 2


def test_a_larger_budget_is_honoured_and_other_changes_are_refused(whole, cli):
    run = pixelrl.train(**WRAPPING | {"frames": 260}, out="run").out
    status, text = cli("train", "--out", run, "--resume", "--lr", "1e-5", "--seed", 4)
    assert status == 2 and "seed: 1 -> 4" in text and "-> 1e-05" in text
    assert cli("train", "--out", run, "--resume", "--frames", 100)[0] == 2
    assert cli("train", "--out", run, "--resume", "--frames", 400)[0] == 0
    assert same_weights(run, whole)
    finished = history(run)
    assert cli("train", "--out", run, "--resume")[0] == 0
    assert history(run) == finished and finished["train.csv"] == history(whole)["train.csv"]


@pytest.mark.parametrize("name", ["n_step", "image_size"])
def test_an_edited_config_yaml_is_refused_too(whole, cli, name):
    path = Path(shutil.copytree(whole, "run")) / "config.yaml"
    path.write_text(re.sub(rf"{name}: \d+", f"{name}: 24", path.read_text()))
    status, text = cli("train", "--out", "run", "--resume")
    assert status == 2 and re.search(rf"{name}: \d+ -> 24", text)


def test_an_environment_that_cannot_be_restored_starts_a_new_episode(monkeypatch, capsys):
    class Unseeded(Spot):
        def reset(self, seed=None, options=None):
            return super().reset(seed=int(np.random.default_rng().integers(2**31)))

    def make():
        return Unseeded(clutter=50)

    train_until(15, monkeypatch, task=make, frames=30, checkpoint_every=12, **TINY)
    assert pixelrl.train(make, out="cut", resume=True).frames == 30
    assert "a new one starts" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_ctrl_c_sigterm_and_a_hang_up_checkpoint_first():
    settings = WRAPPING | {"frames": 2400, "checkpoint_every": 0}
    rows = 0
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        command = [*PIXELRL, "train", *flags(settings), "--out", "cut", "--resume"]
        hang_up = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup would have it ignored
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        signal.signal(signal.SIGHUP, hang_up)
        while len(read_rows(Path("cut/train.csv"))) <= rows + 1 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        text = process.communicate()[1]
        assert process.returncode == 128 + number
        assert "Saved at" in text and "Traceback" not in text
        rows = len(read_rows(Path("cut/train.csv")))
    assert_resumes_to(pixelrl.train(**settings).out)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("envs", [1, 4])
def test_kills_at_random_moments(envs):
    done = subprocess.run(
        [sys.executable, ROOT / "experiments/kill_and_resume.py", "2" if envs == 1 else "1", str(envs)],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "killed runs ended identical" in done.stdout, done.stderr


def test_a_run_folder_of_format_1_still_loads_and_resumes(cli):
    run = Path(shutil.copytree(ROOT / "tests/fixtures/format-1", "old"))
    image = np.random.RandomState(0).randint(256, size=(16, 16, 3), dtype=np.uint8)
    assert pixelrl.load(run).act(image).tolist() == pytest.approx([0.21034], abs=1e-4)
    before = read_rows(run / "train.csv")
    status, text = cli("train", "--out", run, "--resume", "--frames", 400)
    assert status == 0 and "Resuming at 200" in text
    assert read_rows(run / "train.csv")[: len(before)] == before
    assert read_rows(run / "eval.csv")[-1]["frames"] == "400"
    assert cli("report", run)[0] == 0


@pytest.mark.parametrize("name", ["config.yaml", "meta.json", "policy.safetensors"])
def test_a_newer_format_is_refused(whole, cli, name):
    path = Path(shutil.copytree(whole, "new")) / name
    data = path.read_bytes()
    for spelling in (b"format_version: ", b'format_version": ', b'format_version\\": '):
        data = data.replace(spelling + b"4", spelling + b"5")
    path.write_bytes(data)
    status, text = cli("eval", "new") if "policy" in name else cli("train", "--out", "new", "--resume")
    assert status == 2 and "Upgrade pixelrl" in text


# The actions that the release's own code gave: for the stored policy, and once it had resumed that for ten frames.
@pytest.mark.parametrize(
    ("name", "frames", "stored", "resumed"),
    [
        ("ppo", 50, [-0.00661], [-0.02105]),
        ("deep", 23, [0.03611], [0.04762]),
        ("maddpg", 33, [-0.57804, -0.37846], [-0.53562, -0.43228]),
    ],
)
def test_other_agents_and_tasks_of_format_1_go_on_as_they_would_have(name, frames, stored, resumed, monkeypatch):
    def with_one_draw(expression, spec):
        """As a team's views had then."""
        augment = pixelrl.augmentation(expression)
        return lambda stacks, rng: refilled([stacks], augment(torch.cat(leaves(stacks), 1), rng).chunk(2, 1))[0]

    monkeypatch.setattr("pixelrl.agents.acting.Acting._why_it_cannot_lag", lambda _: "no")  # nor did acting lag then
    if name == "maddpg":
        monkeypatch.setattr("pixelrl.build.replay.augmentation_of_parts", with_one_draw)
    run = Path(shutil.copytree(ROOT / f"tests/fixtures/format-1-{name}", "old"))

    def action():
        policy = pixelrl.load(run)
        levels = np.random.RandomState(0).randint(256, size=frame_shape(policy), dtype=np.uint8)
        return policy.act(levels / 255 if name == "ppo" else levels)

    assert action() == pytest.approx(stored, abs=2e-5)
    pixelrl.train(out=run, resume=True, frames=frames, allow_imports=True)
    # A team now predicts each member's reward, which moves its encoder a little differently.
    share = 0.3 if name == "maddpg" else 0.02
    assert np.abs(action() - resumed).max() < share * np.abs(np.subtract(resumed, stored)).max()
    assert pixelrl.train(out=run, resume=True, frames=frames + 5, allow_imports=True).frames == frames + 5


@pytest.mark.parametrize(
    "save_again",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.rstrip("\n"),
        lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()) + ",,,\n",
    ],
    ids=["CRLF", "a mark and no last line end", "quotes and an empty row"],
)
def test_csv_files_that_were_saved_again_are_cut_at_the_right_row(whole_toy, monkeypatch, save_again):
    train_until(370, monkeypatch, **TOY)
    for path in Path("cut").glob("*.csv"):
        path.write_bytes(save_again(path.read_text()).encode())
    assert_resumes_to(whole_toy)


def test_a_csv_file_with_other_columns_is_refused_and_left_as_it_is(cli, monkeypatch):
    train_until(370, monkeypatch, **WRAPPING)
    (path := Path("cut/eval.csv")).write_text(edited := path.read_text().replace(",", ";"))
    before = read_rows(Path("cut/train.csv"))
    status, text = cli("train", "--out", "cut", "--resume")
    assert status == 2 and "eval.csv no longer has" in text
    assert path.read_text() == edited and read_rows(Path("cut/train.csv")) == before


def test_a_resume_says_when_an_overlays_pictures_have_changed(cli):
    Path("pictures").mkdir()
    cv2.imwrite("pictures/a.png", np.zeros((8, 8, 3), np.uint8))
    run = pixelrl.train(**CARTPOLE | {"frames": 40, "warmup_frames": 20, "aug": "overlay(folder=pictures)"}).out
    assert "has changed" not in cli("train", "--out", run, "--resume", "--frames", 60)[1]
    cv2.imwrite("pictures/a.png", np.ones((8, 8, 3), np.uint8))
    assert "the folder pictures has changed" in cli("train", "--out", run, "--resume", "--frames", 80)[1]


def test_a_finished_run_is_scored_again_when_a_resume_asks_for_other_episodes(whole):
    run = Path(shutil.copytree(whole, "run"))
    pixelrl.train(out=run, resume=True, eval_episodes=2)
    assert [(row["frames"], row["episodes"]) for row in read_rows(run / "eval.csv")[-2:]] == [
        ("400", "1"),
        ("400", "2"),
    ]
    assert same_weights(run, whole)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX pipes and terminals")
@pytest.mark.parametrize("kind", ["pipe", "terminal"])
def test_a_run_whose_reader_has_gone_still_ends_and_saves(whole_toy, kind):
    reader, writer = os.pipe() if kind == "pipe" else os.openpty()
    process = subprocess.Popen([*PIXELRL, "train", *flags(TOY), "--out", "run"], stdout=writer, stderr=writer)
    os.close(writer)
    os.read(reader, 10)
    os.close(reader)
    assert process.wait() == 0 and same_weights(Path("run"), whole_toy)
