"""A diagnosis, in sentences."""

from statistics import fmean

from pixelrl.diagnosis.causes import findings
from pixelrl.diagnosis.history import FEWEST_EPISODES, History
from pixelrl.support.numbers import score_text


def verdict(run: History) -> str:
    if not run.can_be_judged:
        return (
            f"It is too early to tell, which takes {2 * FEWEST_EPISODES} training episodes and an evaluation."
            " Go on with --resume and more --frames."
        )
    outcome = "has learnt" if run.has_learnt else "is not clearly better than it began"
    lines = [
        f"The run {outcome}: its first episodes earned {score_text(fmean(run.start))},"
        f" and it scores {score_text(fmean(run.scored))} at {max(run.evaluations):,} frames."
    ]
    lines += [f"- {cause.capitalize()}. {evidence} {remedy}" for cause, evidence, remedy in findings(run)]
    if len(lines) == 1 and run.has_learnt:
        lines.append("Its logs show nothing wrong.")
    elif len(lines) == 1:
        from_state = ", and --obs state to tell whether the pixels are the obstacle" * (run.config.obs == "pixels")
        lines.append(f"Its logs show no cause. Try more --frames or another --seed{from_state}.")
    if not run.figures:
        lines.append(
            "Only its returns were examined, as it has logged no diagnostics."
            " To get those, go on with --resume and more --frames."
        )
    return "\n".join(lines)
