"""What bfloat16 means: in an update, products and convolutions round their factors to it, and sum in float32.

Weights, normalisation, losses, the optimiser's moments and acting are always float32.
"""

import torch
from torch import Tensor


def products_in(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16, cache_enabled=False)


def factor_dtype(beside: Tensor) -> torch.dtype:
    """The type to which a product on this tensor's device would now round its factors."""
    return torch.bfloat16 if torch.is_autocast_enabled(beside.device.type) else torch.float32
