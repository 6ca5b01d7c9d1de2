"""The causes that the logs can show, each with its threshold and its remedy. docs/troubleshooting.md lists them."""

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from pixelrl.diagnosis.history import SLIGHT_SHARE, History, is_above
from pixelrl.settings.config import Config
from pixelrl.support.numbers import score_text

STILL_PIXELS = 0.1
STILL_SHARE_OF_FOREGROUND = 0.05
TINY_PIXELS = 4
COLLAPSED_RANK, COLLAPSED_SPREAD = 2, 0.02
SPREAD_IF_MOSTLY_DORMANT = 0.05
HARMFUL_CHANGE = 0.55
STUCK_SHARE = 0.98
TOLERATED_REWARDS = 5
"""A value may be off by twice the return, plus the full reward of this many steps."""
LAST_STRETCH = 0.25
"""A score is still rising if this share of the frames, at the end, brought at least this share of the gain."""


class Finding(NamedTuple):
    cause: str
    evidence: str
    remedy: str


def flags(config: Config, **values: float | str) -> list[str]:
    """Those of these settings that the run has, and that it has at another value."""
    own = vars(config) | config.options
    changed = {name: value for name, value in values.items() if own.get(name, value) != value}
    texts = {
        name: f"{value:.3g}" if isinstance(value, float) else str(value).lower() for name, value in changed.items()
    }
    return [f"--{name.replace('_', '-')} {text}" for name, text in texts.items()]


def one_of(*remedies: str) -> str:
    return f"Try {', '.join(remedies[:-1])}{' or ' * (len(remedies) > 1)}{remedies[-1]}."


def gentler_learning(config: Config) -> list[str]:
    return flags(config, lr=min(config.lr / 3, 1e-3), layer_norm=True)


def no_reward(run: History) -> Iterator[Finding]:
    config, highest = run.config, run.highest_possible
    if len(set(run.training)) == 1:
        evidence = f"All {len(run.training)} training episodes earned exactly {score_text(run.training[0])}."
    elif highest and fmean(run.training) < SLIGHT_SHARE * highest:
        evidence = f"Training episodes earned {score_text(fmean(run.training))} on average, of a possible {highest}."
    else:
        return
    remedies = flags(config, noise_hold=16, action_repeat=2 * config.action_repeat, frames=3 * config.frames)
    if config.options.get("demonstrations") == "":
        remedies.append("--demonstrations")
    yield Finding(
        "no reward",
        f"{evidence} So the agent has had little or nothing to learn from.",
        f"Check that the task pays a reward, and help exploration to find it. {one_of(*remedies)}",
    )


def poor_frames(run: History) -> Iterator[Finding]:
    config, moving, foreground = run.config, run.lately("frames/moving_pixels"), run.lately("frames/foreground_pixels")
    if foreground < STILL_PIXELS:
        yield Finding(
            "still frames",
            "The frames are almost all the same, so the camera is stuck or shows nothing that moves.",
            "Look at the frame that `pixelrl doctor` saves, and try another --camera.",
        )
    elif moving < STILL_SHARE_OF_FOREGROUND * foreground and not run.has_learnt:
        yield Finding(
            "still frames",
            f"Only {moving:.1f} pixels change in a step, so the agent can hardly see what an action does.",
            one_of(*flags(config, action_repeat=4 * config.action_repeat)),
        )
    elif foreground < TINY_PIXELS and not run.has_learnt:
        yield Finding(
            "tiny foreground",
            f"All that moves covers {foreground:.1f} pixels of a frame, which is too little to locate.",
            one_of(*flags(config, image_size=2 * config.image_size), "a closer --camera"),
        )


def collapsed_features(run: History) -> Iterator[Finding]:
    rank, spread = run.last("features/rank"), run.last("features/spread")
    least_spread = SPREAD_IF_MOSTLY_DORMANT if run.last("dormant/encoder") > 0.5 else COLLAPSED_SPREAD
    if spread < least_spread or rank <= COLLAPSED_RANK:
        frozen = ["leaving out --freeze-encoder"] * run.config.freeze_encoder
        yield Finding(
            "collapsed features",
            f"The encoder gives nearly the same features for different frames: their rank is {rank:.0f},"
            f" and they vary by {spread:.1%} of their size.",
            one_of(*frozen or gentler_learning(run.config)),
        )


def wrong_values(run: History) -> Iterator[Finding]:
    config, predicted, earned = run.config, run.last("value/predicted"), run.last("value/earned")
    full_reward = 1 if config.average_reward else config.action_repeat
    if abs(predicted - earned) > 2 * abs(earned) + TOLERATED_REWARDS * full_reward:
        remedies = gentler_learning(config) + flags(config, discount=min(config.discount, 0.97))
        if config.options.get("critics") == 1:
            remedies += flags(config, critics=2)
        if config.options.get("temperature_lr") == 0:
            remedies.append("a lower --temperature")
        yield Finding(
            "overestimated values" if predicted > earned else "underestimated values",
            f"The critics predict a discounted return of {score_text(predicted)}, where the policy earns"
            f" {score_text(earned)}.",
            one_of(*remedies),
        )


def harmful_augmentation(run: History) -> Iterator[Finding]:
    for prefix, flag, expression in (
        ("", "--aug", run.config.aug),
        ("strong_", "--strong-aug", run.config.strong_view),
    ):
        changes = {name: run.lately(f"augmentation/{prefix}{name}_change") for name in ("action", "value")}
        if changes["action"] > HARMFUL_CHANGE and not changes["value"] <= HARMFUL_CHANGE:  # there may be no value
            yield Finding(
                "harmful augmentation",
                f"{flag} {expression} moves the action {changes['action']:.0%} as far as another observation would,"
                " so it may hide what the task depends on.",
                f"Look at it with `pixelrl augment`. Try a weaker one, or {flag} none.",
            )
            return  # a strong view is made from a weak one


def saturated_actions(run: History) -> Iterator[Finding]:
    if (share := run.lately("policy/saturated_actions")) > STUCK_SHARE:
        config = run.config
        weight = max(config.options.get("saturation_weight", 0.0), 0.1)
        yield Finding(
            "saturated actions",
            f"{share:.0%} of the policy's actions are at their bounds, from where the actor can hardly learn.",
            one_of(*flags(config, saturation_weight=weight), *gentler_learning(config)),
        )


def fallen_score(run: History) -> Iterator[Finding]:
    frames, best = max(run.evaluations.items(), key=lambda each: fmean(each[1]))
    if run.beats_the_start(best) and is_above(best, run.scored, (fmean(best) - fmean(run.start)) / 2):
        yield Finding(
            "fallen score",
            f"The score was {score_text(fmean(best))} at {frames:,} frames, and more than half of that gain is lost.",
            f"{one_of(*gentler_learning(run.config))} --snapshot-every keeps the policies along the way.",
        )


def still_rising(run: History) -> Iterator[Finding]:
    last = max(run.evaluations)
    if earlier := [returns for frames, returns in run.evaluations.items() if frames <= (1 - LAST_STRETCH) * last]:
        best = max(earlier, key=fmean)
        if is_above(run.scored, best, LAST_STRETCH * (fmean(run.scored) - fmean(run.start))):
            yield Finding(
                "still rising",
                f"The score has risen from {score_text(fmean(best))} in the last part of the run.",
                f"Go on with --resume --frames {max(2 * last, run.config.frames)}.",
            )


def findings(run: History) -> list[Finding]:
    """The likeliest first. A sign that another cause would also produce is left out."""
    found = list(poor_frames(run))
    fallen = list(fallen_score(run))
    if run.has_learnt and not fallen:
        return [*found, *still_rising(run)]
    if not found:
        found += collapsed_features(run)
    unrewarded = list(no_reward(run))
    if not unrewarded or "temperature" not in run.config.options:  # the entropy bonus alone would be the value
        found += wrong_values(run)
    found += saturated_actions(run)
    found += unrewarded
    if not found:  # a network that has learnt nothing reacts to any change of its input
        found += harmful_augmentation(run)
    return [*found, *fallen]
