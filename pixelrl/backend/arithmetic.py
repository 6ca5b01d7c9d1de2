"""PyTorch's simplest calls as calls of cpp/tape.hpp. On small tensors, PyTorch's time is all overhead."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

LARGEST = 16_384
OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}


class Arithmetic(NamedTuple):
    """`out = left OPERATOR right`, with broadcasting. A copy is a product with 1."""

    out: Tensor
    left: Tensor
    operator: str
    right: Tensor

    def packed(self) -> bytes:
        tensors = torch.broadcast_tensors(*torch.atleast_1d(self.out, self.left, self.right))
        axes = zip(tensors[0].shape, *(tensor.stride() for tensor in tensors), strict=True)
        words = [ord(self.operator), *map(Tensor.data_ptr, tensors), tensors[0].dim()]
        words += [number for axis in axes for number in axis]
        return struct.pack(f"{len(words)}q", *words)


def _parts(name: str, args: Any, out: Tensor) -> Iterator[tuple[Tensor, Any, str, Any]]:
    if name in OPERATORS and len(args) == 2:
        yield out, args[0], OPERATORS[name], args[1]
    elif name == "rsub" and len(args) == 2:
        yield out, args[1], "-", args[0]
    elif name in ("clone", "neg"):
        yield out, args[0], "*", -1 if name == "neg" else 1
    elif name == "mean" and args[0].numel() == out.numel():  # as over a single view. Sums turn -0 into 0
        yield out.view(args[0].shape), args[0], "+", 0
    elif name in ("cat", "stack") and all(piece.numel() for piece in args[0]):
        pieces, axis = args[0], args[1] if args[1:] else 0
        places = out.unbind(axis) if name == "stack" else out.split([piece.shape[axis] for piece in pieces], axis)
        yield from ((place, piece, "*", 1) for place, piece in zip(places, pieces, strict=True))


def as_arithmetic(name: str, args: Any, kwargs: dict[str, Any], out: Any) -> list[Arithmetic]:
    """What fills `out` as the call did. Empty unless that is small, in float32, and sure to give the same bits."""
    if not isinstance(out, Tensor) or not 0 < out.numel() <= LARGEST or kwargs.keys() - {"memory_format"}:
        return []

    def tensor(value: Any) -> Tensor:
        return value if isinstance(value, Tensor) else torch.tensor(value, dtype=torch.float32)

    parts = [Arithmetic(to, tensor(a), sign, tensor(b)) for to, a, sign, b in _parts(name, args, out)]
    tensors = [each for part in parts for each in (part.out, part.left, part.right)]
    return parts if all(each.dtype == torch.float32 and each.is_cpu for each in tensors) else []
