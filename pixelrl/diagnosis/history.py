"""What a run's logs say of how it went."""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, median, variance
from typing import Self

from pixelrl.errors import InputError
from pixelrl.settings.config import Config
from pixelrl.settings.tasks import EPISODE_FRAMES
from pixelrl.storage.run_folder import RunFolder
from pixelrl.support.files import read_rows

FEWEST_EPISODES = 3
"""At the start of training, and as many at its end."""
STANDARD_ERRORS = 2
SLIGHT_SHARE, AMPLE_SHARE = 0.01, 0.1
"""Of the highest return that a suite task can give."""

Returns = list[float]


def is_above(higher: Returns, lower: Returns, by: float = 0.0) -> bool:
    """By more than that, and by more than chance would explain."""
    error = math.sqrt(sum(variance(each) / len(each) for each in (higher, lower) if len(each) > 1))
    return fmean(higher) - fmean(lower) > max(by, STANDARD_ERRORS * error)


@dataclass(frozen=True)
class History:
    config: Config
    training: Returns
    before_learning: int
    """How many of those episodes ended before the first update."""
    evaluations: dict[int, Returns]
    """Without a visual shift, by their frames."""
    figures: dict[str, list[float]]

    @classmethod
    def of(cls, folder: RunFolder, config: Config) -> Self:
        episodes: dict[int, Returns] = {}
        figures = defaultdict(list)
        try:
            training = read_rows(folder / (table := "train.csv"))
            returns = [float(row["episode_return"]) for row in training]
            before_learning = sum(not float(row["updates"]) for row in training)
            for row in folder.evaluations(table := "eval_episodes.csv"):
                if row["shift"] == "none":
                    frames = int(float(row["frames"]))
                    earlier = episodes[frames] if float(row["episode"]) else []  # a frame may have been scored twice
                    episodes[frames] = [*earlier, float(row["return"])]
            for row in read_rows(folder / (table := "diagnostics.csv")):
                figures[row["tag"]].append(float(row["value"]))
        except (KeyError, ValueError, TypeError):
            raise InputError(f"{folder / table} has lost a column or a number. Restore it, or move it away.") from None
        return cls(config, returns, before_learning, episodes, dict(figures))

    def lately(self, tag: str) -> float:
        """The median of the last three. If it was not logged this is NaN, which is neither above nor below anything."""
        return median(self.figures.get(tag, [math.nan])[-3:])

    def last(self, tag: str) -> float:
        return self.figures.get(tag, [math.nan])[-1]

    @property
    def can_be_judged(self) -> bool:
        return bool(self.evaluations) and len(self.training) >= 2 * FEWEST_EPISODES

    @property
    def start(self) -> Returns:
        return self.training[: max(min(self.before_learning, len(self.training) // 2), FEWEST_EPISODES)]

    @property
    def end(self) -> Returns:
        return self.training[-max(len(self.training) // 10, FEWEST_EPISODES) :]

    @property
    def scored(self) -> Returns:
        return self.evaluations[max(self.evaluations)]

    @property
    def highest_possible(self) -> float:
        """0 where that is not known."""
        if self.config.parsed_task.kind != "suite":
            return 0
        return min(self.config.max_episode_frames, EPISODE_FRAMES)

    @property
    def least_gain(self) -> float:
        """In a suite task a policy that sees nothing can beat a random one. So a low return must have doubled."""
        highest = self.highest_possible
        return min(max(fmean(self.start), SLIGHT_SHARE * highest), AMPLE_SHARE * highest)

    def beats_the_start(self, returns: Returns) -> bool:
        return is_above(returns, self.start, self.least_gain)

    @property
    def has_learnt(self) -> bool:
        """If the score's few episodes differ too much to tell, the last training episodes can confirm it."""
        is_higher = fmean(self.scored) - fmean(self.start) > self.least_gain
        return self.beats_the_start(self.scored) or (is_higher and self.beats_the_start(self.end))
