"""How far the published seeds differ on each task, and the root mean square of that over the tasks.

python experiments/seed_spread.py experiments/twenty_tasks/seeds.csv > experiments/twenty_tasks/spread.csv
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

from pixelrl.support.files import read_rows

scores = defaultdict(list)
for row in read_rows(Path(sys.argv[1])):
    if row["none"]:  # the score without a shift, which only a run that reached its end has
        scores[row["task"]].append(float(row["none"]))
deviations = {task: stdev(each) for task, each in sorted(scores.items()) if len(each) > 1}
print("task,seeds,deviation_between_seeds")
for task, deviation in deviations.items():
    print(f"{task},{len(scores[task])},{deviation:.0f}")
print(f"all,,{fmean(deviation**2 for deviation in deviations.values()) ** 0.5:.0f}")
