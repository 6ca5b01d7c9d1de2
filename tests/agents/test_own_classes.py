"""Users' agents and auxiliary losses."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from helpers import QUICK, ROOT, events, flags, for_agent, history, same_weights

import pixelrl
from pixelrl.backend import arithmetic
from pixelrl.support.files import read_rows

pytestmark = pytest.mark.usefixtures("without_figures")
SHORT = for_agent("tqc", **QUICK) | {"frames": 140, "eval_episodes": 1}
MINE = """
import torch
from torch import nn
from pixelrl.extend import TQC, Auxiliary, Needs, recordable, setting

class Optimist(TQC):
    class Settings(TQC.Settings):
        optimism: float = setting(0.5, "", 0, 10)
        loud: bool = False

    def judge(self, quantiles):
        return quantiles.mean() + self.settings.optimism * quantiles.std()

class Dropped(Auxiliary):
    def build(self):
        self.layers = {"a": [self.networks.trained("dropped", nn.Sequential(nn.Dropout(), nn.BatchNorm1d(96)))]}

    def loss(self, batch, features, next_features):
        return (self.layers["a"][0](features[0]) - torch.randn(96)).square().mean() * (self.agent.updates > 5)

class Scheduled(TQC):
    caution = 0.0

    def follow_schedules(self, frames):
        super().follow_schedules(frames)
        self.caution = 5.0 * (frames > 150)

    def judge(self, quantiles):
        return quantiles.mean() - self.caution * quantiles.std()

class Narrowed(TQC):
    def follow_schedules(self, frames):
        super().follow_schedules(frames)
        self.actor.log_std_centre = -1.25

class Sampling(nn.Linear):
    def __init__(self, channels, size):
        super().__init__(channels * size * size, 8)

    def forward(self, images):
        features = super().forward(images.flatten(1))
        return features + torch.randn_like(features)

class Prioritised(TQC):
    needs = Needs(priority=0.9)

class Stray(Dropped):
    def build(self):
        self.layers = {"a": [nn.Linear(96, 96)]}

class Broken(Auxiliary):
    def loss(self, batch, features, next_features):
        return features @ features

class Clash(Auxiliary):
    class Settings(Auxiliary.Settings):
        lr: float = 0.5

@recordable
class Recurrent(Auxiliary):
    def build(self):
        self.layers = self.networks.trained("layers", self.make())

    def make(self):
        return nn.LSTM(96, 8)

    def loss(self, batch, features, next_features):
        return self.layers(features)[0].square().mean()

class Attending(Recurrent):
    def make(self):
        return nn.Sequential(nn.TransformerEncoderLayer(96, 2, 16), nn.GroupNorm(2, 32), nn.MaxPool1d(2), nn.GRU(48, 4))
"""


@pytest.fixture(autouse=True)
def modules(scratch_directory):
    Path("my_ideas.py").write_text(MINE)
    for name in ("own_agent", "own_auxiliary", "own_lookahead"):
        shutil.copy(ROOT / f"examples/{name}.py", ".")


def test_the_example_agent_learns_on_the_fast_operations_with_the_example_loss():
    own = {"agent": "own_agent:MeanCritics", "auxiliary": "own_auxiliary:Inverse+curl", "mean_critics": 3, "views": 2}
    result = pixelrl.train(**for_agent("tqc", **QUICK) | own | {"log_images": True})
    assert result.score > 3.5
    assert json.loads((result.out / "meta.json").read_text())["updates"] == "C++ operations and PyTorch, recorded"
    assert {"update/inverse_loss", "update/curl_loss", "update/actor_loss"} <= set(events(result.out).Tags()["scalars"])
    assert all(len((ROOT / f"examples/own_{kind}.py").read_text().splitlines()) < 60 for kind in ("agent", "auxiliary"))


def test_a_subclass_of_tqc_has_its_presets_and_settings_of_its_own_in_flags_files_and_keywords(cli):
    Path("mine.yaml").write_text("agent: my_ideas:Optimist\noptimism: 2e0\n")
    short = {name: value for name, value in SHORT.items() if name != "agent"}
    assert cli("train", "--config", "mine.yaml", *flags(short), "--loud", "--out", "file")[0] == 0
    assert cli("train", "--agent", "my_ideas:Optimist", "--optimism=2", *flags(short), "--out", "flag")[0] == 0
    keyword, neutral = (pixelrl.train(**short, agent="my_ideas:Optimist", optimism=each).out for each in (2, 0))
    assert same_weights(Path("file"), keyword) and same_weights(Path("flag"), keyword)
    assert same_weights(neutral, pixelrl.train(**SHORT).out) and not same_weights(neutral, keyword)
    assert yaml.safe_load(Path("file/config.yaml").read_text())["loud"] == "True"
    resume = ("train", "--out", "flag", "--resume", "--allow-imports", "--optimism")
    assert cli(*resume, "2.00")[0] == 0 and "optimism: 2.0 -> 3.0" in cli(*resume, "3")[1]


def test_pytorchs_randomness_batch_norm_and_a_branch_on_the_count_all_resume_exactly():
    settings = SHORT | {"auxiliary": "my_ideas:Dropped", "eval_every": 140}
    whole = pixelrl.train(**settings | {"frames": 180}).out
    cut = pixelrl.train(**settings).out
    pixelrl.train(out=cut, resume=True, frames=180, allow_imports=True)
    assert same_weights(cut, whole) and history(cut)["update/dropped_loss"] == history(whole)["update/dropped_loss"]
    assert history(whole)["update/dropped_loss"][-1][1] > 0
    assert json.loads((whole / "meta.json").read_text())["updates"] == "C++ operations and PyTorch"


@pytest.mark.parametrize("loss", ["Recurrent", "Attending"])
def test_unusual_layers_learn_what_their_python_says(loss, monkeypatch):
    usual = pixelrl.train(**SHORT, auxiliary=f"my_ideas:{loss}").out
    monkeypatch.setattr("pixelrl.backend.recording.LARGEST_TAPE_BYTES", 0)
    assert same_weights(usual, pixelrl.train(**SHORT, auxiliary=f"my_ideas:{loss}").out)


def test_a_recording_that_differs_from_its_python_is_not_used(monkeypatch, capsys):
    monkeypatch.setitem(arithmetic.OPERATORS, "add", "-")
    pixelrl.train(**SHORT, auxiliary="own_auxiliary:Inverse+prediction")
    assert "no longer does what was recorded" in capsys.readouterr().err


def test_a_plain_number_that_a_schedule_changes_late_takes_effect(capsys):
    early, late = (pixelrl.train(**SHORT | {"agent": "my_ideas:Scheduled", "frames": end}).out for end in (140, 200))
    assert "Scheduled.follow_schedules is not declared @recordable" in capsys.readouterr().err
    assert same_weights(early, pixelrl.train(**SHORT).out)
    assert not same_weights(late, pixelrl.train(**SHORT | {"frames": 200}).out)


def test_the_example_that_looks_ahead_is_recorded_and_logs_its_own_scalar_and_image(capsys):
    result = pixelrl.train(**for_agent("tqc", **QUICK) | {"auxiliary": "prediction+own_lookahead:Lookahead"})
    assert result.score > 3.5 and "as Python" not in capsys.readouterr().err
    assert json.loads((result.out / "meta.json").read_text())["updates"] == "C++ operations and PyTorch, recorded"
    errors = history(result.out)["update/lookahead_reward_error"]
    assert errors[-1][1] < errors[0][1] and events(result.out).Images("update/lookahead_latents")[-1].width == 96


def test_priorities_change_the_weights_and_resume_exactly():
    settings = SHORT | {"scale_rewards": False, "frames": 200, "discount": 0.9, "threads": 2}
    own = settings | {"agent": "my_ideas:Prioritised"}
    whole = pixelrl.train(**own).out
    assert not same_weights(whole, pixelrl.train(**settings).out)
    assert json.loads((whole / "meta.json").read_text())["updates"].endswith("recorded")
    cut = pixelrl.train(**own | {"frames": 165}).out
    assert same_weights(pixelrl.train(out=cut, resume=True, frames=200, allow_imports=True).out, whole)


def test_a_grid_varies_their_settings_and_opening_the_runs_imports_nothing(cli):
    base = SHORT | {"agent": "my_ideas:Optimist", "frames": 110}
    grid = {"base": base, "grid": {"optimism": [0, 1, 2]}, "exclude": [{"optimism": "1e0"}]}
    Path("grid.yaml").write_text(yaml.safe_dump(grid))
    assert cli("ablate", "grid.yaml", "--out", "study")[0] == 0
    assert [row["arm"] for row in read_rows(Path("study/tables/seeds.csv"))] == ["optimism=0", "optimism=2"]
    assert "0 of 2 runs to do" in cli("ablate", "grid.yaml", "--out", "study")[1]
    del sys.modules["my_ideas"]
    status, text = cli("eval", "study")
    assert status == 2 and "--allow-imports" in text
    assert cli("report", "study")[0] == cli("report", "study/runs")[0] == 0 and "my_ideas" not in sys.modules
    assert cli("eval", "study", "--allow-imports")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--agent my_ideas:Optimist --optimism 11", "optimism cannot be '11'"),
        ("--agent my_ideas:Optimist --optimsm 1", "Did you mean 'optimism'"),
        ("--optimism 1", "Unknown flag"),
        ("--agent my_ideas:Dropped", "subclass of pixelrl.extend.Agent"),
        ("--auxiliary my_ideas:Optimist", "subclass of pixelrl.extend.Auxiliary"),
        ("--auxiliary my_ideas:Clash", "the setting lr, which pixelrl has too"),
        ("--auxiliary my_ideas:Stray", "layers['a'][0] would be left out of checkpoints"),
        ("--auxiliary my_ideas:Broken", "my_ideas.py, line 53"),
        ("--auxiliary curl --prediction-weight 3", "needs --auxiliary prediction"),
        ("--curl-weight 3", "needs --auxiliary curl"),
        ("--auxiliary curl --views 1", "--views 2"),
        ("--auxiliary curl --obs state", "a critic that sees pixels"),
        ("--auxiliary curl --agent ppo", "not an option of ppo"),
        ("--auxiliary crul", "Did you mean 'curl'"),
    ],
)
def test_a_slip_is_named_before_anything_is_written(cli, arguments, message):
    status, text = cli("train", "--threads", 1, *arguments.split())
    assert status == 2 and message in text and not Path("runs").exists()


def test_an_option_that_a_schedule_sets_on_the_actor_reaches_acting():
    class Asking(pixelrl.Callback):
        def on_end(self, run):
            self.acted_with = run.agent.acting.lanes.actor.head.log_std_centre

    pixelrl.train(**SHORT | {"agent": "my_ideas:Narrowed"}, callbacks=[asking := Asking()])
    assert asking.acted_with == -1.25


def test_an_encoder_that_samples_learns_the_same_however_often_it_is_evaluated():
    settings = SHORT | {"encoder": "my_ideas:Sampling", "frames": 200}
    assert same_weights(*(pixelrl.train(**settings | {"eval_every": every}).out for every in (0, 130)))
