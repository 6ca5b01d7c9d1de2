"""What your own agent or auxiliary loss is written with. docs/extending.md explains each; all are promised."""

from pixelrl.agents.acting import acts_with
from pixelrl.agents.agent import Agent
from pixelrl.agents.auxiliary import Auxiliary
from pixelrl.agents.critics import CriticLoss
from pixelrl.agents.losses import info_nce, quantile_huber, squared_error
from pixelrl.agents.ppo import PPO
from pixelrl.agents.targets import bootstrap
from pixelrl.agents.tqc import TQC
from pixelrl.backend.contract import recordable
from pixelrl.core import Needs
from pixelrl.networks.mlp import Head
from pixelrl.networks.policy import Stateful
from pixelrl.settings.fields import setting

__all__ = [
    "PPO",
    "TQC",
    "Agent",
    "Auxiliary",
    "CriticLoss",
    "Head",
    "Needs",
    "Stateful",
    "acts_with",
    "bootstrap",
    "info_nce",
    "quantile_huber",
    "recordable",
    "setting",
    "squared_error",
]
