"""How often a report's 95% interval of the difference between two identical arms leaves out zero."""

import numpy as np

from pixelrl.study import statistics

STUDIES = {"t": 10_000, "bootstrap": 1000}
rng = np.random.default_rng(1)
SCORES = {
    "normal": lambda shape: rng.normal(800, 50, shape),
    "one seed in four fails": lambda shape: rng.normal(800, 50, shape) - 700 * (rng.random(shape) < 0.25),
    "one task varies five times as much": lambda shape: (
        rng.normal(0, 1, shape) * np.r_[5, np.ones(shape[-2] - 1)][:, None]
    ),
}

print("scores,intervals,1x3,3x3,6x3,1x5")
for name, draw in SCORES.items():
    for intervals, count in STUDIES.items():
        errors = []
        for size in ((1, 3), (3, 3), (6, 3), (1, 5)):
            estimates = (statistics.mean(each, intervals) for each in draw((count, *size)) - draw((count, *size)))
            errors.append(np.mean([not estimate.low <= 0 <= estimate.high for estimate in estimates]))
        print(name, intervals, *(f"{share:.1%}" for share in errors), sep=",")
