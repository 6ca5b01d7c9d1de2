"""How far a study's seeds differ, how much of that is the luck of its evaluation episodes, and how often one stalls.

python experiments/seed_spread.py STUDY > experiments/twenty_tasks/spread.csv
"""

import sys
from pathlib import Path
from statistics import fmean, stdev, variance

from pixelrl.storage.scores import last_returns, scene
from pixelrl.study.results import read_study

# An evaluation stalls if it has under this share of what training earned just before, once that is worth having.
STALL_SHARE, RECENT_FRAMES, LEARNED = 0.25, 20_000, 100


def variance_of_score(run):
    returns = last_returns(run.folder, *run.own_folders)[scene("none", "", "")]
    return variance(returns) / len(returns)


def stalled(run):
    for frames, _, score in run.evaluations:
        recent = fmean(earned for at, _, earned in run.training if frames - RECENT_FRAMES < at <= frames)
        if recent >= LEARNED:
            yield score < STALL_SHARE * recent


finished = [run for run in read_study(Path(sys.argv[1])) if run.scores]
print("task,seeds,deviation_between_seeds,deviation_from_episodes,evaluations_after_learning,stalls")
for task in sorted({run.task for run in finished}):
    if len(runs := [run for run in finished if run.task == task]) > 1:
        between, luck = stdev(run.scores["none"] for run in runs), fmean(map(variance_of_score, runs)) ** 0.5
        stalls = [each for run in runs for each in stalled(run)]
        print(f"{task},{len(runs)},{between:.0f},{luck:.0f},{len(stalls)},{sum(stalls)}")
