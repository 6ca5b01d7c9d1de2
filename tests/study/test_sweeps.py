"""A grid that varies an argument of the augmentation."""

from pathlib import Path

import pytest
from helpers import TINY, grid_file, same_weights

import pixelrl
from pixelrl.errors import InputError
from pixelrl.report.results import read_study
from pixelrl.study.grid import read_grid
from pixelrl.support.files import read_rows

OWN = "class Fade:\n    def __init__(self, maxShare=0.5): ...\n"


@pytest.mark.parametrize(
    ("base", "axis", "expressions"),
    [
        ("", "aug.pad: [0, 2]", ["shift(pad=0)", "shift(pad=2)"]),
        ("aug: shift(pad=9)+noise", "aug.pad: [1]", ["shift(pad=1)+noise"]),
        ("aug: shift+pad_resize", "aug.pad-resize.pad: [3]", ["shift+pad_resize(pad=3)"]),
        ("aug: 'oneof(cutout, noise)'", "aug.std: [1e-2]", ["oneof(cutout,noise(std=0.01))"]),
        ("aug: 'oneof(cutout, noise)'", "aug.oneof.p: [0.5]", ["oneof(cutout,noise,p=0.5)"]),
        ("aug.p: 0.5", "aug.pad: [1]", ["shift(p=0.5,pad=1)"]),
        ("aug: own:Fade", "aug.Fade.maxShare: [0.1]", ["own:Fade(maxShare=0.1)"]),
        ("aug: overlay", "aug.folder: [my pictures]", ['overlay(folder="my pictures")']),
        (
            "aug: kornia:RandomAffine(degrees=5)",
            "aug.scale: [[1, 1], (0.8, 1.2)]",
            ["kornia:RandomAffine(degrees=5,scale=(1,1))", "kornia:RandomAffine(degrees=5,scale=(0.8,1.2))"],
        ),
    ],
)
def test_an_axis_sets_the_argument_in_the_part_that_takes_it(base, axis, expressions):
    Path("own.py").write_text(OWN)
    grid = read_grid(grid_file(f"base:\n  {base}\ngrid:\n  {axis}"))
    assert [cell.config.aug for cell in grid.cells] == expressions


def test_arms_exclusions_and_the_strong_view_take_such_keys_too():
    text = """
    base: {strong-aug: overlay, aug.pad: 3}
    arms:
      weak: {strong-aug.alpha: 0.1}
      half: {strong-aug.alpha: 0.5}
      hard: {strong-aug.alpha: 0.9}
      state: {obs: state}
    exclude: {strong-aug.alpha: 0.50}
    """
    assert [(cell.config.aug, cell.config.strong_view) for cell in read_grid(grid_file(text)).cells] == [
        ("shift(pad=3)", "overlay(alpha=0.1)"),
        ("shift(pad=3)", "overlay(alpha=0.9)"),
        ("none", "none"),
    ]


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ("aug.pads: [1]", "Did you mean 'pad'"),
        ("aug.shfit.pad: [1]", "Did you mean 'shift'"),
        ("aug: [shift+pad_resize], aug.pad: [1]", "Write aug.shift.pad or aug.pad_resize.pad"),
        ("aug: [none, shift], aug.pad: [1]", "list a strength of 0"),
        ("strong-aug.alpha: [0.5]", "strong_aug is none"),
        ("aug.pad: [1, 1]", "are the same run"),
        ("aug.p: [0,05]", "one number or two"),
        ("aug.pad: [{a: 1}]", "Give a number"),
        ("aug.pad: ['']", "Give a number"),
    ],
)
def test_an_argument_that_cannot_be_set_is_refused(axes, message):
    with pytest.raises(InputError, match=message):
        read_grid(grid_file(f"grid: {{{axes}}}"))


@pytest.mark.usefixtures("in_this_process")
def test_a_strength_of_zero_trains_as_no_augmentation_and_the_report_has_each_runs_strength(cli):
    base = TINY | {"task": "gym:toys:Spot-v0", "frames": 40, "warmup_frames": 8, "action_repeat": 1}
    status, text = cli("ablate", grid_file(base=base, grid={"aug.pad": [0, -1]}), "--out", "study")
    assert status == 2 and "pad" in text and not Path("study").exists()
    assert cli("ablate", grid_file(base=base, grid={"aug.pad": [0, 2]}), "--out", "study")[0] == 0
    plain = pixelrl.train(**base, aug="none").out
    assert [same_weights(run.folder.path, plain) for run in read_study(Path("study"))] == [True, False]
    assert [row["aug.pad"] for row in read_rows(Path("study/data/scores.csv"))] == ["0", "2"]
