from pathlib import Path

import pytest
import yaml
from helpers import CARTPOLE, TINY, grid_file

import pixelrl
from pixelrl.errors import InputError
from pixelrl.settings.files import config_text
from pixelrl.settings.presets import PRESETS
from pixelrl.settings.resolve import resolve
from pixelrl.storage.run_folder import RunFolder
from pixelrl.storage.settling import read_file, settle
from pixelrl.study.grid import read_grid
from pixelrl.support.files import read_rows


def schedules(config):
    return config.warmup_frames, config.lr_decay_frames, config.eval_every


def stored(**settings):
    folder = RunFolder(Path("run"))
    folder.path.mkdir()
    (folder / "config.yaml").write_text(config_text(resolve(settings)))
    return folder


def resumed(folder, **given):
    return settle(given, folder, resume=True, allow_imports=False)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (4000, 300_000, 50_000)),
        ({"task": "cartpole-balance"}, (4000, 250_000, 50_000)),
        ({"task": "gym:Pendulum-v1"}, (4000, 300_000, 50_000)),
        ({"preset": "ablation", "task": "gym:Pendulum-v1"}, (4000, 24_000, 8000)),
        ({"preset": "dmc100k"}, (2000, 100_000, 50_000)),
        ({"preset": "standard"}, (4000, 0, 50_000)),
        ({"preset": "drq", "frames": "100k"}, (8000, 0, 50_000)),
        ({"preset": "drqv2", "frames": "3k"}, (600, 0, 1500)),
        ({"frames": "3k"}, (600, 3000, 1500)),
        ({"frames": "2M"}, (4000, 2_000_000, 50_000)),
        ({"frames": "3k", "warmup_frames": 2500, "lr_decay_frames": 0, "eval_every": 0}, (2500, 0, 0)),
    ],
    ids=str,
)
def test_schedules_follow_the_budget_unless_they_are_given(settings, expected):
    assert schedules(resolve(settings)) == expected


@pytest.mark.parametrize(
    ("settings", "batch_size"),
    [
        ({"frames": "1999k"}, 64),
        ({"frames": "2M"}, 96),
        ({"frames": "3M", "task": "gym:Pendulum-v1"}, 96),
        ({"frames": "3M", "batch_size": 32}, 32),
        ({"frames": "3M", "preset": "dmc100k"}, 64),
    ],
    ids=str,
)
def test_a_long_default_run_has_a_larger_batch_unless_one_is_given(settings, batch_size):
    assert resolve(settings).batch_size == batch_size


@pytest.mark.parametrize(
    ("settings", "aug_until", "entropy_fall"),
    [
        ({}, 1_000_000, 1.5),
        ({"frames": "1999k"}, 0, 0),
        ({"aug": "shift"}, 0, 1.5),
        ({"aug": "crop", "aug_until": "2M"}, 2_000_000, 1.5),
        ({"auxiliary": "curl"}, 0, 1.5),
        ({"strong_aug": "cutout"}, 0, 1.5),
        ({"obs": "state"}, 0, 1.5),
        ({"target_entropy": -1}, 1_000_000, 0),
        ({"lr_decay_frames": 0}, 1_000_000, 0),
    ],
    ids=str,
)
def test_a_long_default_run_ends_with_less_noise_but_keeps_what_was_asked_for(settings, aug_until, entropy_fall):
    config = resolve({"frames": "3M"} | settings)
    assert (config.aug_until, config.entropy_fall) == (aug_until, entropy_fall)


def test_a_run_that_is_extended_to_a_long_one_keeps_its_values():
    config = resumed(stored(frames=3000), frames=3_000_000)
    assert (config.batch_size, config.lr, config.aug_until, config.entropy_fall) == (64, 2e-3, 0, 0)


def test_drqv2_keeps_its_papers_noise_in_a_shorter_run():
    assert resolve({"preset": "drqv2", "frames": "100k"}).explore_frames == 200_000


def test_an_extended_run_follows_its_new_budget_by_the_preset_that_it_began_with(monkeypatch):
    folder = stored(preset="dmc100k", frames=3000, eval_every=700)
    monkeypatch.setitem(PRESETS["dmc100k"].settings, "warmup_frames", 9)
    assert resumed(folder) == folder.config()
    assert schedules(resumed(folder, frames=50_000)) == (2000, 50_000, 700)
    assert schedules(resumed(folder, frames=50_000, lr_decay_frames=3000)) == (2000, 3000, 700)
    with pytest.raises(InputError, match="lr_decay_frames: 3000 -> 0"):
        resumed(folder, lr_decay_frames=0)


def test_a_given_schedule_stays_even_where_the_budget_would_have_chosen_it():
    folder = stored(frames=3000, warmup_frames=600, lr_decay_frames=3000)
    assert schedules(resumed(folder, frames=9000)) == (600, 3000, 4500)
    with pytest.raises(InputError, match="lr_decay_frames: 3000 -> 9000"):
        resumed(folder, frames=9000, lr_decay_frames=9000)


def test_a_runs_config_file_follows_another_budget_and_honours_an_edit():
    path = stored(frames=3000) / "config.yaml"
    path.write_text(path.read_text().replace("warmup_frames: 600", "warmup_frames: 50"))
    config = resolve(read_file(path)[0] | {"frames": 9000})
    assert schedules(config) == (50, 9000, 4500) and "warmup_frames" not in config.follows_budget


def test_a_copy_of_a_runs_config_whose_budget_is_edited_follows_that():
    path = stored(frames=3000) / "config.yaml"
    path.write_text(path.read_text().replace("\nframes: 3000", "\nframes: 9000"))
    assert schedules(resolve(read_file(path)[0])) == (1800, 9000, 4500)


def test_a_run_of_format_3_still_knows_which_schedules_were_given():
    folder = stored(frames=3000, eval_every=700)
    then = yaml.safe_load((folder / "config.yaml").read_text())
    then |= {"format_version": 3, "follows_budget": "warmup_frames=1000,lr_decay_frames=0", "earlier_budgets": "20 90"}
    (folder / "config.yaml").write_text(yaml.safe_dump(then))
    assert schedules(folder.config()) == (600, 3000, 700) and folder.config().earlier_budgets == [20, 90]
    assert schedules(resumed(folder, frames=9000)) == (1000, 9000, 700)
    repeated = resolve(read_file(folder / "config.yaml")[0] | {"frames": 9000})
    assert schedules(repeated) == (1000, 9000, 700) and not repeated.earlier_budgets


@pytest.mark.parametrize("record", ["{warmup_frames: {limit: 5}}", "{lr: {limit: 5, fitted: 5}}", "[4000]"])
def test_a_damaged_record_of_the_schedules_is_named(cli, record):
    Path("edited.yaml").write_text(f"follows_budget: {record}")
    status, text = cli("train", "--config", "edited.yaml")
    assert status == 2 and "follows_budget is written by pixelrl" in text


def test_a_config_file_can_give_evaluation_back_to_the_budget():
    Path("job.yaml").write_text(config_text(wanted := resolve({"frames": 3000})))
    assert resumed(stored(frames=3000, eval_every=700), **read_file(Path("job.yaml"))[0]) == wanted


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--frames 3k --warmup-frames 3k", "needs 3,008. Raise --frames, or lower --warmup-frames"),
        ("--frames 3k --warmup-frames 2999", "lower --warmup-frames"),
        ("--frames 3k --agent ppo", "needs 4,096. Raise --frames, or lower --rollout-steps"),
        ("--frames 8", "raise --updates-per-step"),
    ],
)
def test_a_budget_without_an_update_is_refused(cli, tmp_path, arguments, message):
    status, text = cli("train", *arguments.split())
    assert status == 2 and message in text and not list(tmp_path.iterdir())


def test_a_grid_with_such_a_budget_is_refused():
    with pytest.raises(InputError, match=r"'frames=100' on .* without learning"):
        read_grid(grid_file(base={"warmup_frames": 500}, grid={"frames": [1000, 100]}))


@pytest.mark.parametrize(
    ("base", "same"), [({}, False), ({"lr_decay_frames": "50k"}, True), ({"preset": "standard"}, True)], ids=str
)
def test_a_study_extends_only_a_run_that_would_end_like_a_new_one(base, same):
    short, long = (read_grid(grid_file(base=base | {"frames": frames})) for frames in ("50k", "80k"))
    assert (short.identity(short.cells[0].config) == long.identity(long.cells[0].config)) == same


def test_a_short_run_learns_and_is_marked_once_it_is_extended(cli):
    names = TINY.keys() - {"warmup_frames", "lr_decay_frames", "eval_every"}
    settings = {name: CARTPOLE[name] for name in (*names, "max_episode_frames")} | {"obs": "state", "update_every": 2}
    run = RunFolder(pixelrl.train(**settings, frames=200).out)
    assert int(read_rows(run / "train.csv")[-1]["updates"]) > 0
    pixelrl.train(out=run.path, resume=True, frames=300)
    extended, new = run.config(), resolve(settings | {"frames": 300})
    assert schedules(extended) == schedules(new) == (60, 300, 1000)
    assert extended.experiment() == new.experiment() | {"earlier_budgets": "200"}
    assert resumed(run) == extended and resolve(read_file(run / "config.yaml")[0]) == new
