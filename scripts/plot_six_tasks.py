"""Draw results/six_tasks/score_against_minutes.png from the evaluations.csv beside it, and results/bench.json."""

import json
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from pixelrl.run_folder import read_rows

FOLDER = Path(__file__).parents[1] / "results/six_tasks"
# At 100k frames of stock 84 px. DrQ's score is from the data of github.com/denisyarats/drq; DrQ-v2's score
# and its minutes on a V100 are from the curves of github.com/facebookresearch/drqv2.
PUBLISHED = {
    "cartpole-swingup": (759, 626, 16.7),
    "ball_in_cup-catch": (914, 359, 17.2),
    "finger-spin": (901, 325, 16.7),
    "reacher-easy": (600, 250, 19.0),
    "cheetah-run": (361, 273, 16.6),
    "walker-walk": (634, 170, 23.5),
}

rows = read_rows(FOLDER / "evaluations.csv")
bench = json.loads((FOLDER.parent / "bench.json").read_text())
(hardware,) = {bench["hardware"], *(row["hardware"] for row in rows)}  # T means nothing on another CPU
aim = statistics.median(bench["T_seconds"]) / 50 / 60
longest = max(25, *(int(row["seconds"]) / 60 for row in rows))
figure = Figure(figsize=(10, 5.4), layout="constrained")
for axes, (task, (drq, drqv2, minutes)) in zip(figure.subplots(2, 3, sharey=True).flat, PUBLISHED.items(), strict=True):
    seeds = sorted({row["seed"] for row in rows if row["task"] == task})
    for seed in seeds:
        points = [(int(r["seconds"]) / 60, float(r["score"])) for r in rows if (r["task"], r["seed"]) == (task, seed)]
        (ours,) = axes.plot(*zip(*points, strict=True), "o-", color="tab:blue", markersize=3)
    line = axes.axhline(drq, color="grey", linestyle="--")
    (point,) = axes.plot(minutes, drqv2, "s", color="tab:orange")
    limit = axes.axvline(aim, color="grey", linestyle=":")
    axes.set(title=f"{task} (n={len(seeds)})", xlim=(0, longest), ylim=(0, 1000), xlabel="minutes", ylabel="score")
    axes.label_outer()
labels = {
    ours: f"pixelrl fast, each seed: {rows[0]['pixels']}",
    limit: "T/50 on this CPU",
    line: "DrQ at 100k frames: 84 px stock",
    point: "DrQ-v2 at 100k frames: 84 px stock, on a V100",
}
figure.legend(labels, labels.values(), loc="outside lower center", ncols=2, frameon=False)
figure.suptitle(f"pixelrl on one core of {hardware}")
figure.savefig(FOLDER / "score_against_minutes.png", dpi=100)
