"""Reinforcement learning from pixels, with image augmentation.

The names in `__all__` are the public ones. Each is imported on first use, so `import pixelrl` is instant.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if sys.version_info < (3, 11):  # noqa: UP036 - a checkout runs without pip's own check
    raise SystemExit(f"pixelrl needs Python 3.11 or 3.12, and this is {sys.version.split()[0]}.")

# torch reads this as it is imported. Its threads would otherwise spin while they wait, which makes two runs at once
# many times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

if TYPE_CHECKING:
    from pixelrl.augment.compose import augmentation
    from pixelrl.core import Batch
    from pixelrl.demonstrations.recorder import Recorder
    from pixelrl.errors import InputError, TrainingError
    from pixelrl.launch import Result, train
    from pixelrl.replay.frames import FrameReplay
    from pixelrl.runs.environment import make_env
    from pixelrl.runs.policy import Policy, load
    from pixelrl.runs.scoring import evaluate
    from pixelrl.training.callbacks import Callback

__version__ = "0.4.0"
__all__ = [
    "Batch",
    "Callback",
    "FrameReplay",
    "InputError",
    "Policy",
    "Recorder",
    "Result",
    "TrainingError",
    "augmentation",
    "evaluate",
    "load",
    "make_env",
    "train",
]

_HOMES = {
    "Batch": "core",
    "Callback": "training.callbacks",
    "FrameReplay": "replay.frames",
    "InputError": "errors",
    "Policy": "runs.policy",
    "Recorder": "demonstrations.recorder",
    "Result": "launch",
    "TrainingError": "errors",
    "augmentation": "augment.compose",
    "evaluate": "runs.scoring",
    "load": "runs.policy",
    "make_env": "runs.environment",
    "train": "launch",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pixelrl' has no attribute {name!r}")
    return getattr(import_module(f"pixelrl.{_HOMES[name]}"), name)
