"""What your own agent or auxiliary loss is written with. docs/extending.md explains each; all are promised."""

from pixelrl.agents.agent import Agent, CriticLoss
from pixelrl.agents.auxiliary import Auxiliary
from pixelrl.agents.losses import info_nce, quantile_huber, squared_error
from pixelrl.agents.targets import bootstrap
from pixelrl.agents.tqc import TQC
from pixelrl.core import Needs
from pixelrl.networks.mlp import Head
from pixelrl.settings.fields import setting

__all__ = [
    "TQC",
    "Agent",
    "Auxiliary",
    "CriticLoss",
    "Head",
    "Needs",
    "bootstrap",
    "info_nce",
    "quantile_huber",
    "setting",
    "squared_error",
]
