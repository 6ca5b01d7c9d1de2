"""SAC and its quantile form. They are TQC with the lowest critic in place of truncation."""

from torch import Tensor

from pixelrl.agents.critics import lowest_mean
from pixelrl.agents.targets import lowest_atoms
from pixelrl.agents.tqc import TQC


class SAC(TQC):
    def cautious_atoms(self, quantiles: Tensor) -> Tensor:
        return lowest_atoms(quantiles)

    def judge(self, quantiles: Tensor) -> Tensor:
        return lowest_mean(quantiles)
