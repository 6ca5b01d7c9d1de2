"""From NumPy to a device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pixelrl.bundle import each
from pixelrl.core import Array
from pixelrl.spec import Observed

CPU = torch.device("cpu")


def to_device(values: Array, device: torch.device) -> Tensor:
    """Floats become float32. The copy is waited for except on CUDA, which alone makes that safe to skip."""
    tensor = torch.from_numpy(values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values)
    return tensor.to(device, non_blocking=device.type == "cuda")


def batch_of_one(obs: Observed, device: torch.device = CPU) -> Any:
    return each(lambda part: to_device(part[None], device), obs)
