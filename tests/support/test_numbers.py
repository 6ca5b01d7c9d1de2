import pytest

from pixelrl.report.statistics import Estimate
from pixelrl.support.numbers import rounded, score_text


@pytest.mark.parametrize(
    ("value", "text"), [(845.26, "845.3"), (-0.0412, "-0.041"), (3e-5, "0.000030"), (-0.0, "0.0"), (1e-40, "0.0")]
)
def test_a_score_keeps_two_digits_however_small(value, text):
    assert score_text(value) == text


def test_an_interval_shares_its_places_and_has_no_negative_zero():
    assert Estimate(-0.21, -0.4, 0.001).text() == "-0.21 [-0.40, 0.00]"
    assert Estimate(-0.2, -31, 40).text() == "0 [-31, 40]"


def test_files_keep_small_returns():
    assert [rounded(value) for value in (845.123456, 1.23456e-6)] == [845.1235, 1.235e-6]
