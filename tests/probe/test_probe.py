import re
from contextlib import closing

import numpy as np
import pytest
import torch
from helpers import TINY, flags, toy_agent
from toys import Spot

import pixelrl
from pixelrl.envs.make import make_env
from pixelrl.probe.probes import by_part
from pixelrl.probe.regression import shares_explained
from pixelrl.probe.samples import play
from pixelrl.runs.policy import open_policy
from pixelrl.settings.resolve import resolve

TOY = {"task": "gym:half_shown:HalfShown-v0", "image_size": 16, "frame_stack": 1, "action_repeat": 1, "aug": "none"}
QUICK = ("--samples", 250, "--updates", 2)


def shares(printed, frames_from="random actions"):
    return dict(re.findall(rf"^ +{frames_from} +(\w+) +(\S+)", printed, re.MULTILINE))


@pytest.fixture(scope="module")
def toy_run(tmp_path_factory):
    return pixelrl.train(out=tmp_path_factory.mktemp("runs") / "toy", frames=20, **TINY | TOY).out


def test_shares_worked_by_hand():
    truth = torch.tensor([[0.0, 0, 0, 0, 5], [2, 2, 2, 2, 5]])
    estimates = torch.tensor([[0.0, 0.5, 1, 2, 4], [2, 1.5, 1, 0, 4]])
    np.testing.assert_array_equal(shares_explained(estimates, truth), [1, 0.75, 0, -3, np.nan])


def test_frames_explain_only_the_part_that_they_show(cli):
    status, printed = cli("probe", *flags(TOY), "--samples", 500, "--updates", 150)
    found = shares(printed)
    assert status == 0 and float(found["shown"]) > 0.9 and found["fixed"] == "-"
    assert float(found["hidden"]) < 0.1 and float(found["secret"]) < 0.1
    assert re.search(r"hidden( +-?\d+\.\d\d){3} *\n", printed)


def test_a_runs_encoder_is_read_on_its_own_play_and_on_random_actions(cli, toy_run):
    status, printed = cli("probe", "--run", toy_run, "--allow-imports", "--samples", 500, "--updates", 150)
    assert status == 0
    for found in (shares(printed, "own play"), shares(printed)):
        assert float(found["shown"]) > 0.8 and float(found["hidden"]) < 0.1


def test_a_blind_encoder_explains_nothing(cli, toy_run, monkeypatch):
    stored, policy = open_policy(toy_run, True)
    policy.encoder.kernel.zero_()
    monkeypatch.setattr("pixelrl.probe.probes.open_policy", lambda *_: (stored, policy))
    assert float(shares(cli("probe", "--run", toy_run, "--samples", 500, "--updates", 150)[1])["shown"]) < 0.1


def test_own_play_takes_the_policys_action_four_times_in_five():
    policy = toy_agent().policy
    policy.forward = lambda *_: (torch.full((1, 1), 0.5), None)
    with closing(make_env(resolve(TOY).environment, "evaluation")) as env:
        samples = play(env, policy, 500, np.random.default_rng(0))
        actions = by_part(samples.states.numpy().T, env)["action"]
    assert (actions == 0.5).mean() == pytest.approx(0.8, abs=0.05)
    assert samples.held_out.tolist() == ([True] * 10 + [False] * 40) * 10


def test_the_seed_decides_the_result(cli):
    first, again, other = (cli("probe", *flags(TOY), *QUICK, "--seed", seed) for seed in (3, 3, 4))
    assert first[0] == 0 and first == again != other


def test_a_suite_task_with_two_cameras_and_a_crop(cli):
    seen = {"task": "cartpole-swingup", "camera": "0,1", "image_size": 20, "aug": "crop(size=16)", "action_repeat": 1}
    status, printed = cli("probe", *flags(seen), *QUICK)
    assert status == 0 and list(shares(printed)) == ["position", "velocity"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Say what to probe"),
        (["--task", "gym:toys:Spot-v0"], "no state to compare"),
        ([*flags(TOY), "--samples", 100], "at least 250"),
        ([*flags(TOY), "--samples", 10**11], "Lower --samples"),
        (["--run", "nowhere"], "nowhere"),
    ],
)
def test_what_cannot_be_probed_is_refused(cli, arguments, message):
    status, printed = cli("probe", *arguments)
    assert status == 2 and message in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--allow-imports"),
        (["--allow-imports", "--image-size", 32], "Leave out --image-size"),
        (["--allow-imports", "--task", "walker-walk"], "not walker-walk"),
    ],
)
def test_a_run_keeps_its_settings_and_imports_nothing_unasked(cli, toy_run, arguments, message):
    status, printed = cli("probe", "--run", toy_run, *arguments)
    assert status == 2 and message in printed


def test_runs_without_an_encoder_or_a_task_are_refused(cli):
    plain = {name: value for name, value in TINY.items() if name != "image_size"}
    from_state = pixelrl.train(TOY["task"], out="state", obs="state", frames=10, **plain).out
    assert "no encoder" in cli("probe", "--run", from_state, "--allow-imports")[1]
    assert "Only a registered task" in cli("probe", "--run", pixelrl.train(Spot, out="own", frames=10, **TINY).out)[1]
