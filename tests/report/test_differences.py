import runpy

import numpy as np
import pytest
from helpers import ROOT
from pytest import approx
from scipy import stats

from pixelrl.report.differences import over_tasks

SIMULATION = runpy.run_path(str(ROOT / "experiments/interval_errors.py"))


def of(differences):
    """[..., arms, tasks, seeds]"""
    seeds = np.full(differences.shape[:-1], differences.shape[-1])
    return over_tasks(seeds, differences.mean(-1), differences.var(-1, ddof=1))


def test_one_comparison_on_one_task_is_scipys_paired_test():
    differences = np.array([3.0, 1, 4, 1, 5, 9, 2, 6])
    low, high = stats.ttest_1samp(differences, 0).confidence_interval()
    assert of(differences[None, None]).reach(0.05) == approx([(high - low) / 2])


def test_other_arms_lend_freedom_but_cannot_vouch_for_a_noisy_one():
    noisy, steady = [[-100.0, 0, 100]], [[-1.0, 0, 1]]
    together = of(np.array([noisy, steady, steady, steady]))
    assert together.standard_error == approx(np.array([100, 50, 50, 50]) / np.sqrt(3), rel=0.001)
    assert together.freedom == approx([8 / 1.75] * 4)


@pytest.mark.parametrize("until_decided", [False, True])
@pytest.mark.parametrize("scores", ["normal", "two_levels"])
@pytest.mark.parametrize(("arms", "tasks", "studies"), [(2, 1, 2000), (5, 3, 500), (19, 1, 250)])
def test_identical_arms_make_a_false_discovery_in_at_most_6_percent_of_studies(
    scores, arms, tasks, studies, until_decided
):
    assert SIMULATION["false_discoveries"](SIMULATION[scores], arms, tasks, until_decided, studies) <= 0.06


def test_adding_seeds_finds_a_real_difference_and_then_stops():
    shown, _, seeds = SIMULATION["simulate"](SIMULATION["normal"], 3, 3, True, 250, gain=150)
    assert shown[:, -1].mean() > 0.95 and seeds[:, -1].mean() < 12


def test_the_seeds_that_are_advised_show_a_difference_about_four_times_in_five():
    seeds = of(np.array([[[-1.0, 0, 1]]]) + 0.8).seeds_to_show(0, 0.05)
    shown, _ = of(np.random.default_rng(0).normal(0.8, 1, (1000, 1, 1, seeds))).verdicts(0.05, 0)
    assert shown.mean() == approx(0.81, abs=0.05)
