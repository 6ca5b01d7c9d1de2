"""What is written is what runs: a default run has the weights of one in which no Python is ever skipped."""

import json
import os
from pathlib import Path

import pytest
import torch
from helpers import QUICK, flat, for_agent, same_weights, weights
from torch import nn

import pixelrl
from pixelrl.agents import prediction, tqc
from pixelrl.extend import TQC, Auxiliary, recordable

SHORT = for_agent("tqc", **QUICK) | {"frames": 160, "warmup_frames": 20, "eval_episodes": 1, "update_every": 10}
SHORT |= {"batch_size": 8, "hidden_size": 16}
CHANGED_AT = 90


class Slotted:
    __slots__ = ("value",)


BOX = Slotted()
READERS = {
    "a computed name": lambda loss: getattr(loss, "".join(["l2", "_weight"])),
    "vars": lambda loss: sum(value for name, value in vars(loss).items() if name.endswith("_weight")),
    "a slot": lambda loss: BOX.value,
    "eval": lambda loss: eval("loss.l2_" + "weight"),
    "the environment's variables": lambda loss: float(os.environ["WEIGHT"]),
    "a file": lambda loss: float(Path("weight").read_text()),
}


def set_weight(loss, value):
    loss.l2_weight = BOX.value = value
    os.environ["WEIGHT"] = str(value)
    Path("weight").write_text(str(value))


class Small(Auxiliary):
    read = READERS["a computed name"]

    def build(self):
        set_weight(self, 1.0)

    def loss(self, batch, features, next_features):
        return self.read() * features.square().mean()


@recordable
class DeclaredSmall(Small):
    def loss(self, batch, features, next_features):
        return super().loss(batch, features, next_features)


class Once(pixelrl.Callback):
    """Between its calls there is time to record anew."""

    def __init__(self, change):
        self.change = change

    def on_start(self, run):
        self.agent = run.agent

    def on_evaluation(self, run, score):
        if run.frames == CHANGED_AT:
            self.change(self.agent)


def train(change, **settings):
    return pixelrl.train(**SHORT | settings, eval_every=CHANGED_AT, callbacks=[Once(change)]).out


def unrecorded(change, monkeypatch, **settings):
    with monkeypatch.context() as patch:
        patch.setattr("pixelrl.backend.recording.LARGEST_TAPE_BYTES", -1)
        return train(change, **settings)


@pytest.fixture(scope="module")
def switched_off():
    return {}


@pytest.mark.parametrize(
    ("reader", "kind"), [*((each, "Small") for each in READERS), ("vars", "DeclaredSmall"), ("a file", "DeclaredSmall")]
)
def test_a_value_that_a_callback_changes_takes_effect_however_it_is_read(reader, kind, monkeypatch, switched_off):
    def switch_off(agent):
        set_weight(agent.auxiliaries[-1], 0.0)

    monkeypatch.setenv("WEIGHT", "1")
    monkeypatch.setattr(Small, "read", READERS[reader])
    own = {"auxiliary": f"{__name__}:{kind}"}
    if not switched_off:
        switched_off |= weights(unrecorded(switch_off, monkeypatch, **own))
        assert not torch.equal(*(w["encoder.kernel"] for w in (switched_off, weights(train(id, **own)))))
    run = train(switch_off, **own)
    torch.testing.assert_close(weights(run), switched_off, rtol=0, atol=0)
    assert json.loads((run / "meta.json").read_text())["updates"].endswith("recorded") == (kind == "DeclaredSmall")


def freeze_a_kernel(agent, patch):
    agent.encoder.kernel.requires_grad_(False)


CHANGES = {
    "a module's constant": lambda agent, patch: patch.setattr(prediction, "TEMPERATURE", 1.0),
    "a class's method": lambda agent, patch: patch.setattr(tqc.TQC, "judge", lambda _, values: values.amin(-1).mean()),
    "the settings": lambda agent, patch: setattr(
        agent, "settings", agent.settings.model_copy(update={"drop_quantiles": 9})
    ),
    "a layer's option": lambda agent, patch: setattr(agent.actor, "log_std_centre", -4.0),
    "a layer's class": lambda agent, patch: setattr(agent.actor.head, "trunk", nn.Tanh()),
    "one weight's freezing": freeze_a_kernel,
}


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    return train(id, out=tmp_path_factory.mktemp("unchanged"))


@pytest.mark.parametrize("change", CHANGES)
def test_a_callback_can_change_a_built_in_agent(change, monkeypatch, unchanged):
    runs = []
    for way in (train, lambda given: unrecorded(given, monkeypatch)):
        with monkeypatch.context() as patch:
            runs.append(way(lambda agent, patch=patch: CHANGES[change](agent, patch)))
    assert same_weights(*runs) and not same_weights(runs[0], unchanged)


def test_a_callback_that_runs_at_every_step_keeps_the_recordings_only_if_it_declares_so(capsys):
    class Asking(pixelrl.Callback):
        def on_step(self, run):
            self.playing = run.agent.updater.recordings.playing

    @recordable
    class Declared(Asking):
        def on_step(self, run):
            super().on_step(run)

    for callback, playing in ((Asking(), False), (Declared(), True)):
        pixelrl.train(**SHORT, callbacks=[callback])
        assert callback.playing == playing == ("Asking.on_step is not declared" not in capsys.readouterr().err)


@recordable
class Breaking(TQC):
    def judge(self, quantiles):
        return quantiles.mean() * (self.updates < 30)


def test_a_class_that_breaks_its_declaration_is_found_out_during_the_run(capsys):
    pixelrl.train(**SHORT | {"agent": f"{__name__}:Breaking", "updates_per_step": 1, "actor_every": 1})
    assert "no longer does what was recorded" in capsys.readouterr().err


@recordable
class Controlling(pixelrl.Callback):
    def __init__(self, control, stop_at=None):
        self.control, self.stop_at = control, stop_at

    def on_step(self, run):
        if run.frames == 60:
            self.control(run.agent)
            self.then = flat(run.agent.encoder), flat(run.agent.critic)
        return run.frames == self.stop_at

    def on_end(self, run):
        self.now = flat(run.agent.encoder), flat(run.agent.critic)


@pytest.mark.parametrize(
    ("control", "settings"),
    [
        (lambda agent: agent.networks.freeze("encoder"), {"optimiser": "soap"}),
        (lambda agent: agent.encoder.requires_grad_(False), {"compile": "off"}),
        (lambda agent: agent.networks.set_learning_rate(0, "encoder"), {}),
    ],
)
def test_a_callback_stops_the_encoder_from_learning_and_a_resume_without_it_keeps_that(control, settings):
    whole = pixelrl.train(**SHORT | settings, callbacks=[seen := Controlling(control)]).out
    assert torch.equal(seen.then[0], seen.now[0]) and not torch.equal(seen.then[1], seen.now[1])
    cut = pixelrl.train(**SHORT | settings, callbacks=[Controlling(control, stop_at=120)]).out
    assert same_weights(pixelrl.train(out=cut, resume=True, allow_imports=True).out, whole)


def test_an_encoder_that_began_frozen_can_be_let_learn_and_resumes_exactly():
    def thaw(agent):
        agent.networks.unfreeze("encoder")

    settings = SHORT | {"freeze_encoder": True, "optimiser": "soap"}
    whole = pixelrl.train(**settings, callbacks=[seen := Controlling(thaw)]).out
    assert not torch.equal(seen.then[0], seen.now[0])
    cut = pixelrl.train(**settings, callbacks=[Controlling(thaw, stop_at=120)]).out
    assert same_weights(pixelrl.train(out=cut, resume=True, allow_imports=True).out, whole)


@pytest.mark.parametrize(
    ("control", "message"),
    [
        (lambda agent: agent.networks.freeze("encodr"), "Did you mean 'encoder'"),
        (lambda agent: agent.networks.set_learning_rate(float("nan")), "cannot be nan"),
    ],
)
def test_a_wrong_control_is_named(control, message):
    with pytest.raises(pixelrl.InputError, match=message):
        pixelrl.train(**SHORT, callbacks=[Controlling(control)])


class Backbones(nn.Module):
    def __init__(self, channels, size):
        super().__init__()
        self.frozen, self.evaluating, self.learning = (
            nn.Sequential(nn.Conv2d(channels, 2, 8, 8), nn.BatchNorm2d(2, affine=False)) for _ in range(3)
        )
        self.frozen.requires_grad_(False)
        self.evaluating.eval()

    def forward(self, images):
        self.kept_activation = self.learning(images)
        return self.frozen(images) + self.evaluating(images) + self.kept_activation


def test_batch_norms_learn_only_where_their_author_has_let_them():
    stored = weights(pixelrl.train(**SHORT | {"frames": 60}, encoder=f"{__name__}:Backbones").out)
    moved = {name.split(".")[2] for name, values in stored.items() if "running_mean" in name and values.any()}
    assert moved == {"learning"}
