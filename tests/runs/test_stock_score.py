"""A default run trains on quick frames, and is scored on dm_control's own."""

import json

import numpy as np
import pytest
from helpers import CARTPOLE

import pixelrl
from pixelrl.support.files import read_rows
from pixelrl.support.streams import derive_seed

QUICKLY = {name: value for name, value in CARTPOLE.items() if name not in ("render", "render_size", "image_size")}
QUICKLY |= {"max_episode_frames": 60}


def in_a_plain_loop(run):
    from dm_control import suite

    policy, total = pixelrl.load(run), 0.0
    env = suite.load("cartpole", "swingup", task_kwargs={"random": derive_seed(1, "evaluation")})
    env.reset()
    policy.reset()
    for frame in range(60):
        if frame % policy.action_repeat == 0:
            action = policy.act(env.physics.render(84, 84, camera_id=0))
        total += env.step(action).reward
    env.physics.free()
    return total


class Content(pixelrl.Callback):
    def on_evaluation(self, run, score):
        return run.frames == 300


@pytest.mark.parametrize(
    ("settings", "evaluated_at"), [({}, [300, 400]), ({"callbacks": [Content()], "fovea": 2}, [300, 300])]
)
def test_the_score_is_that_of_a_plain_dm_control_loop(settings, evaluated_at):
    result = pixelrl.train(**QUICKLY, last_actions=2, eval_every=300, **settings)
    plain, quick = in_a_plain_loop(result.out), pixelrl.evaluate(result.out, render="quick").score
    assert pixelrl.evaluate(result.out).score == pytest.approx(plain, rel=1e-9) != quick
    rows = read_rows(result.out / "eval.csv")
    assert [int(row["frames"]) for row in rows] == evaluated_at
    assert (
        np.abs(result.score - plain) < np.abs(result.score - quick) and float(rows[-1]["return_mean"]) == result.score
    )
    assert json.loads((result.out / "meta.json").read_text())["pixels"] == "84 px stock, trained on quick"
    pixelrl.train(out=result.out, resume=True, frames=result.frames, warmup_frames=200)
    assert read_rows(result.out / "eval.csv") == rows


def test_a_traced_run_learns_as_a_quick_one_and_is_scored_on_the_frames_that_it_trained_on():
    quick, traced = (pixelrl.train(**QUICKLY | {"frames": 240}, render=render) for render in ("quick", "traced"))
    assert traced.score == pytest.approx(pixelrl.evaluate(quick.out, render="quick").score, abs=1e-3)
    assert pixelrl.evaluate(traced.out).score == pytest.approx(traced.score, abs=1e-3)
    assert pixelrl.evaluate(traced.out, render="stock").score == pytest.approx(quick.score, abs=1e-3)
    assert json.loads((traced.out / "meta.json").read_text())["pixels"] == "84 px traced"


def test_workers_share_the_last_evaluation_and_earn_what_one_process_does():
    result = pixelrl.train(**QUICKLY | {"threads": 2, "eval_episodes": 3, "frames": 240, "log_images": True})
    stored = [float(row["return"]) for row in read_rows(result.out / "eval_episodes.csv")]
    assert stored == pytest.approx(pixelrl.evaluate(result.out).returns, abs=1e-3)
