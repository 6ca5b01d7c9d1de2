from pathlib import Path

import pytest
from helpers import grid_file

from pixelrl.errors import InputError
from pixelrl.study.grid import read_grid


def test_arms_axes_overrides_and_exclusions():
    text = """
        base: &base {frames: 100k, lr: 1e-3}
        grid:
          task: [Cheetah_Run, walker-walk]
          aug: [none, oneof(cutout(p=0.5, max_size=4), conv)]
          seed: [1, 2]
        arms:
          plain:
          careful: {<<: *base, lr: 1e-4}
        tasks:
          walker/walk: {frames: 200k}
        exclude:
          - {arm: careful, aug: none}
          - {task: cheetah-run, seed: [2]}
    """
    mixed = "oneof(cutout(max_size=4,p=0.5),conv)"
    cells = [
        (c.arm, c.config.task[0], c.config.seed, c.config.frames, c.config.lr) for c in read_grid(grid_file(text)).cells
    ]
    assert cells == [
        ("plain, none", "c", 1, 100_000, 1e-3),
        (f"plain, {mixed}", "c", 1, 100_000, 1e-3),
        *((f"plain, {aug}", "w", seed, 200_000, 1e-3) for aug in ("none", mixed) for seed in (1, 2)),
        (f"careful, {mixed}", "c", 1, 100_000, 1e-4),
        *((f"careful, {mixed}", "w", seed, 100_000, 1e-4) for seed in (1, 2)),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gird: {seed: [1]}", "Did you mean 'grid'"),
        ("grid: {sed: [1]}", "Did you mean 'seed'"),
        ("grid: {seed: []}", "lists nothing"),
        ("grid: {seed: [1, 1]}", "the same run"),
        ("grid: [1, 2]", "name: value"),
        ("grid: {aug: [shift, jiter]}", "Did you mean 'jitter'"),
        ("base: {agent: maddpg}\ngrid: {members: [1, 2]}", "--members 1"),
        ("base: {quantiles: 8}\ngrid: {agent: [tqc, sac]}", "In the arm 'sac'"),
        ("grid: {lr: [0.1]}\narms: {a: {lr: 0.2}}", "both by an arm"),
        ("grid: {seed: [1]}\nexclude: [{seed: 2}]", "matches no run"),
        ("grid: {seed: [1]}\nexclude: [{seed: 1}]", "leaves no run"),
        ("tasks: {cheetah-run: {frames: 5}}", "does not run"),
        (f"grid: {{seed: {list(range(200))}, frames: {list(range(1, 200))}}}", "limit is 10,000"),
        ("# nothing", "is empty"),
        ("grid:\n  seed: 42,123,456", "a number has no comma"),
        ("grid: {seed: [100 200 300]}", "without commas or spaces"),
        ("grid:\n  batch-size: 64,128", "a number has no comma"),
        ("base:\n  batch-size: 64,128", "a number has no comma"),
        ("grid:\n  frames: 250,500", "a number has no comma"),
        ("grid:\n  seed: 1, 2, 3", "list them in [brackets]"),
        ("grid: {warmup-frames: [4,000]}", "4,000 in the list of warmup-frames could be one number or two"),
        ("grid: {warmup-frames: [2k, 1,000,000]}", "one number or two"),
        ("grid: {lr: [0,001]}", "one number or two"),
        ("base: {aug: oneof(cutout, conv)}", "in quotes"),
        ("base: {frames: 100,000}", "a comma ends the value of frames"),
        ("grid: {seed: [1]}\nexclude: [{sed: 2}]", "Did you mean 'seed'"),
        ("base: {device: cpu, replay-capacity: 1e9, frames: 1e9, image-size: 512}", "would fit"),
    ],
    ids=lambda value: value[:30],
)
def test_the_whole_grid_is_checked_before_any_run(cli, text, message):
    status, printed = cli("ablate", grid_file(text), "--out", "study")
    assert status == 2 and message in printed
    assert not Path("study").exists()


def test_an_arm_from_state_leaves_out_the_studys_pixels():
    cells = read_grid(grid_file(base={"aug": "crop", "eval_shifts": "light"}, grid={"obs": ["pixels", "state"]})).cells
    assert [(cell.config.aug, cell.config.eval_shifts) for cell in cells] == [("crop", "light"), ("none", "none")]


@pytest.mark.parametrize(("base", "threads"), [("{}", 1), ("{threads: 2}", 2), ("{preset: standard}", 0)])
def test_a_fast_run_in_a_study_takes_one_core_unless_told(base, threads):
    (cell,) = read_grid(grid_file(f"base: {base}\ngrid: {{seed: 1}}")).cells
    assert cell.config.threads == threads


def test_a_grid_with_a_repeated_key_names_it():
    with pytest.raises(InputError, match="'seed' is there twice"):
        read_grid(grid_file("grid: {seed: [1], seed: [2]}"))


def test_what_is_not_ambiguous_is_read():
    text = """
        base:
          frames: 262_144
        grid:
          batch-size: [64,128]
          warmup-frames: 4k
          seed: [01, 02]
        arms: {a, b: {n-step: 1}}
    """
    configs = [cell.config for cell in read_grid(grid_file(text)).cells]
    assert {(c.frames, c.batch_size, c.warmup_frames, c.seed) for c in configs} == {
        (262_144, batch, 4000, seed) for batch in (64, 128) for seed in (1, 2)
    }


@pytest.mark.parametrize(
    ("rule", "left"),
    [({"batch-size": 256}, ["plain", "sac"]), ({"batch-size": 64}, ["large"]), ({"quantiles": 32}, ["sac"])],
)
def test_exclude_goes_by_the_values_that_a_run_would_have(rule, left):
    arms = {"plain": {}, "large": {"batch-size": 256}, "sac": {"agent": "sac"}}
    assert [cell.arm for cell in read_grid(grid_file(arms=arms, exclude=[rule])).cells] == left
