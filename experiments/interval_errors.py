"""How often a report calls a difference shown, in simulated studies that go through the report's own test.

python experiments/interval_errors.py [STUDIES]
"""

import sys

import numpy as np

from pixelrl.report.differences import FEWEST_SEEDS, MOST_SEEDS, allowed_error, over_tasks

MARGIN = 100
AT_ONCE = 250


def normal(rng, shape):
    return rng.normal(500, 150, shape)


def two_levels(rng, shape):
    """Half of the seeds learn, and half do not."""
    return rng.normal(800, 50, shape) - 700 * (rng.random(shape) < 0.5)


def one_in_four_fails(rng, shape):
    return rng.normal(800, 50, shape) - 700 * (rng.random(shape) < 0.25)


def one_wide_task(rng, shape):
    scores = rng.normal(0, 40, shape)
    scores[..., 0, :] *= 5
    return scores


def half_the_arms_steady(rng, shape):
    """Every other arm has the baseline's mean and a tenth of its spread. That misleads a plain pooled variance."""
    scores = rng.normal(0, 150, shape)
    scores[:, 1::2] /= 10
    return scores


def running_moments(scores):
    """The mean and the variance of each arm's differences from the first arm, after each number of seeds."""
    differences = scores[:, 1:] - scores[:, :1]
    seeds = np.arange(1, scores.shape[-1] + 1)
    means = differences.cumsum(-1) / seeds
    return means, ((differences**2).cumsum(-1) - seeds * means**2) / np.maximum(seeds - 1, 1)


def verdicts(moments, seeds, error):
    means, variances = (np.take_along_axis(each, seeds[..., None, None] - 1, -1)[..., 0] for each in moments)
    return over_tasks(np.broadcast_to(seeds[..., None], means.shape), means, variances).verdicts(error, MARGIN)


def simulate(draw, arms, tasks, until_decided, studies, gain=0.0, seed=1):
    """Returns, as [studies, arms - 1]: what is shown on the score, what on the area, and the seeds that were run.

    Each arm starts with three seeds. The last arm is better by `gain`. A run's area follows its score in part.
    """
    rng = np.random.default_rng(seed)
    error = allowed_error(2 * (arms - 1), until_decided)
    outcomes = []
    for _ in range(studies // AT_ONCE):
        scores = draw(rng, (AT_ONCE, arms, tasks, MOST_SEEDS if until_decided else FEWEST_SEEDS))
        scores[:, -1] += gain
        of_scores, of_areas = running_moments(scores), running_moments(scores / 2 + rng.normal(0, 50, scores.shape))
        seeds = np.full((AT_ONCE, arms - 1), FEWEST_SEEDS)
        while True:
            shown, negligible = verdicts(of_scores, seeds, error)
            goes_on = ~shown & ~negligible & (seeds < scores.shape[-1])
            if not goes_on.any():
                break
            seeds += goes_on
        outcomes.append((shown, verdicts(of_areas, seeds, error)[0], seeds))
    return [np.concatenate(each) for each in zip(*outcomes, strict=True)]


def false_discoveries(*design):
    on_score, on_area, _ = simulate(*design)
    return (on_score | on_area).any(-1).mean()


if __name__ == "__main__":
    studies = int(sys.argv[1]) if sys.argv[1:] else 4000
    designs = [(arms, tasks) for arms in (2, 5, 19) for tasks in (1, 3)]
    print("scores,until_decided", *(f"{arms} arms x {tasks} tasks" for arms, tasks in designs), sep=",")
    for draw in (normal, two_levels, one_in_four_fails, one_wide_task, half_the_arms_steady):
        for until_decided in (False, True):
            shares = [false_discoveries(draw, *design, until_decided, studies) for design in designs]
            print(draw.__name__, until_decided, *(f"{share:.1%}" for share in shares), sep=",", flush=True)
    print("\none of 5 arms is 150 better on 3 tasks: scores,until_decided,shown,its seeds,the other arms' seeds")
    for draw in (normal, two_levels):
        for until_decided in (False, True):
            shown, _, seeds = simulate(draw, 5, 3, until_decided, studies, gain=150)
            figures = f"{shown[:, -1].mean():.0%},{seeds[:, -1].mean():.1f},{seeds[:, :-1].mean():.1f}"
            print(draw.__name__, until_decided, figures, sep=",")
