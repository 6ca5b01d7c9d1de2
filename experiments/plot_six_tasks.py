"""Draw six_tasks/score_against_minutes.png."""

import json
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from pixelrl.support.files import read_rows

FOLDER = Path(__file__).parents[1] / "experiments/six_tasks"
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
benches = [json.loads(path.read_text()) for path in FOLDER.parent.glob("bench*.json")]
aims = {bench["hardware"]: statistics.median(bench["T_seconds"]) / 50 / 60 for bench in benches}
machines = sorted({(row["hardware"], row["threads"]) for row in rows})
colours = dict(zip(machines, ("tab:blue", "tab:green", "tab:purple", "tab:red"), strict=False))
longest = 1 + max(24, *(int(row["seconds"]) / 60 for row in rows))
figure, legend = Figure(figsize=(10, 5.6), layout="constrained"), {}
for axes, (task, (drq, drqv2, minutes)) in zip(figure.subplots(2, 3, sharey=True).flat, PUBLISHED.items(), strict=True):
    runs = sorted({(row["hardware"], row["threads"], row["seed"]) for row in rows if row["task"] == task})
    for cpu, threads, seed in runs:
        run, colour = [row for row in rows if (row["task"], row["seed"]) == (task, seed)], colours[cpu, threads]
        x, y = [int(row["seconds"]) / 60 for row in run], [float(row["score"]) for row in run]
        (legend[f"A seed on {cpu}, threads: {threads}"],) = axes.plot(x, y, "o-", color=colour, markersize=3)
        if cpu in aims and threads == "2":  # T is the time of both cores
            legend[f"T/50 on {cpu}"] = axes.axvline(aims[cpu], color=colour, linestyle=":")
    legend["DrQ at 100k frames: 84 px stock"] = axes.axhline(drq, color="grey", linestyle="--")
    (legend["DrQ-v2 at 100k frames: 84 px stock, on a V100"],) = axes.plot(minutes, drqv2, "s", color="tab:orange")
    axes.set(title=f"{task} (n={len(runs)})", xlim=(0, longest), ylim=(0, 1000), xlabel="minutes", ylabel="score")
    axes.label_outer()
names = sorted(legend)
figure.legend([legend[name] for name in names], names, loc="outside lower center", ncols=2, frameon=False, fontsize=8)
figure.suptitle(f"pixelrl fast, at {rows[0]['pixels']}")
figure.savefig(FOLDER / "score_against_minutes.png", dpi=100)
