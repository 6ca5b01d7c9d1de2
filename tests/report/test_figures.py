import re
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from fake_studies import fake_arms, write_run
from helpers import grid_file
from matplotlib.text import Text
from pytest import approx
from scipy import stats

from pixelrl.report.comparisons import compare
from pixelrl.report.figures import all_figures
from pixelrl.report.labels import wrapped
from pixelrl.report.page import STYLE
from pixelrl.report.results import read_study
from pixelrl.report.summary import Summary
from pixelrl.study import ablate
from pixelrl.support.files import read_rows

LONG_NAME = (
    "shift(pad=2)+kornia:RandomGaussianNoise(std=1e-05,mean=-0.25)+kornia:RandomPerspective(distortion_scale=0.3)"
)


def figures_of(folder):
    summary = Summary(read_study(Path(folder)), None)
    return all_figures(summary, compare(summary))


def band_at(band, x):
    corners = band.get_paths()[0].vertices
    heights = corners[corners[:, 0] == x, 1]
    return heights.min(), heights.max()


def t_interval(scores):
    return approx(stats.ttest_1samp(scores, 0).confidence_interval())


@pytest.mark.parametrize("width", range(20, 50, 4))
def test_a_name_is_broken_between_its_parts_and_never_inside_a_number(width):
    lines = wrapped(LONG_NAME, width).split("\n")
    assert max(map(len, lines)) <= width and ("…" in lines or "".join(lines) == LONG_NAME)
    numbers = [number for line in lines for number in re.findall(r"[-\d][-\d.e]*", line)]
    assert {"2", "0.3"} <= set(numbers) <= {"2", "1e-05", "-0.25", "0.3"}


def test_curves_show_scores_alone_with_their_intervals_and_no_shift_has_no_map():
    fake_arms({"none": [400, 430, 490]}, earlier={1000: 50})
    figures = figures_of("runs")
    ((line,), (band,)) = (axes := figures["curves_frames"].axes[0]).lines, axes.collections
    assert line.get_xydata().tolist() == [[1000, 50], [2000, 440]] and band_at(band, 2000) == t_interval(
        [400, 430, 490]
    )
    assert figures["curves_training"].axes[0].lines[0].get_ydata().tolist() == [0, 440]
    assert "shifts" not in figures


def test_the_profile_gives_the_share_of_runs_above_each_score_with_every_task_counting_the_same():
    fake_arms({"none": [100, 300]})
    fake_arms({"none": [200, 400, 500, 600]}, task="walker-walk")
    (line,) = figures_of("runs")["profile"].axes[0].lines
    assert line.get_xdata()[:-1].tolist() == [0, 100, 200, 300, 400, 500, 600]
    assert line.get_ydata() == approx(np.array([8, 6, 5, 3, 2, 1, 0, 0]) / 8)


def test_a_numeric_axis_is_drawn_as_score_against_value_and_has_a_column(cli, monkeypatch, without_figures):
    def score(config):
        return 300 + 1e5 * config.lr + 100 * (config.aug == "shift") + config.seed**2

    def execute(jobs, *_):
        for job in jobs:
            write_run(job.folder.path, job.config, score(job.config))
        return []

    monkeypatch.setattr(ablate, "execute", execute)
    monkeypatch.setattr(ablate, "check_jobs", lambda *_: None)
    axes = {"lr": [1e-3, 1e-4, 3e-4], "seed": [1, 2, 3]}
    grid = grid_file(grid=axes, arms={"plain": {"aug": "none"}, "shifted": {"aug": "shift"}})
    assert cli("ablate", grid, "--out", "study")[0] == 0

    figure = figures_of("study")["sweep_lr"]
    (plain, shifted), (band, _) = figure.axes[0].lines, figure.axes[0].collections
    assert [text.get_text() for text in figure.legends[0].texts] == ["plain", "shifted"]
    assert plain.get_xdata().tolist() == [1e-4, 3e-4, 1e-3] and figure.axes[0].get_xscale() == "log"
    assert shifted.get_ydata() == approx(np.array([410, 430, 500]) + 14 / 3)
    assert band_at(band, 1e-3) == t_interval([401, 404, 409])
    first = read_rows(Path("study/data/scores.csv"))[0]
    assert dict(list(first.items())[8:]) == {"lr": "0.001", "aug": "none"}


def test_long_names_stay_inside_every_figure():
    fake_arms({"none": [100, 200], LONG_NAME: [300, 400]}, shift="colour")
    with matplotlib.rc_context(STYLE):
        for name, figure in figures_of("runs").items():
            figure.draw_without_rendering()
            for text in figure.findobj(lambda each: isinstance(each, Text) and "kornia" in each.get_text()):
                box = text.get_window_extent()
                assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), name
