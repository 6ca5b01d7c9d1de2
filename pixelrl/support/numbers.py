"""Returns as people read them. A task's scores may be in the hundreds, or all between -1 and 1."""

import math

MOST_PLACES = 12


def decimals(*values: float, at_least: int = 0, digits: int = 2) -> int:
    """Enough places to show the largest of them to that many significant digits."""
    largest = round(max((abs(value) for value in values if math.isfinite(value)), default=0), MOST_PLACES)
    return max(at_least, min(digits - 1 - math.floor(math.log10(largest)), MOST_PLACES)) if largest else at_least


def score_text(value: float, at_least: int = 1) -> str:
    return f"{value:z.{decimals(value, at_least=at_least)}f}"


def rounded(value: float, at_least: int = 4) -> float:
    """Round for a file: to that many places, or to as many significant digits if that is finer. Never -0."""
    return round(value, decimals(value, at_least=at_least, digits=max(at_least, 3))) + 0.0


def success_text(rate: float | None) -> str:
    return "" if rate is None else f"  success {rate:.0%}"
