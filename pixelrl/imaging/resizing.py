"""Bringing stacks to the size that an encoder learned on."""

from typing import Any

from torch.nn import functional as F

from pixelrl.bundle import Bundle, each


def fit(stacks: Any, size: int) -> Any:
    """Centre-crop or zero-pad `[..., height, width, 3]`: how acting sees what `crop` and `translate` do."""
    if isinstance(stacks, Bundle):  # of [batch, frames, ...], where only a vector has three axes
        return each(lambda part: fit(part, size) if part.ndim > 3 else part, stacks)
    extra = size - stacks.shape[-2]
    before, after = extra // 2, extra - extra // 2
    return F.pad(stacks, (0, 0, before, after, before, after)) if extra else stacks
