import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT

from pixelrl.study.grid import read_grid

panel = SimpleNamespace(**runpy.run_path(ROOT / "experiments/panel/judge.py"))


def test_the_panels_grid_has_the_tasks_that_it_weighs():
    tasks = [cell.config.task for cell in read_grid(panel.GRID).cells]
    assert len(tasks) == 16 and panel.WEIGHTS.keys() < set(tasks)


def test_an_area_is_the_mean_height_over_the_frames_that_both_curves_cover():
    rising, uneven = np.array([[0, 0], [200, 200]]), np.array([[20, 0], [40, 80], [100, 80]])
    assert panel.areas(rising, uneven) == pytest.approx([60, 70], abs=0.01)


def test_a_weighted_gain_worked_by_hand():
    assert panel.weighted_gain(np.array([[0.0, 12], [-3, 21]]), [2, 1]) == pytest.approx((7, 32**0.5))
