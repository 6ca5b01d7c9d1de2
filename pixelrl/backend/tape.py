"""Recording a call on a CPU, as a CUDA graph does on a GPU.

A tape holds the calls to PyTorch and to our C++, each bound to the tensors that it had. Playing it overwrites those
tensors in place, with the very bits that the Python would give.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from pixelrl.backend.arithmetic import LARGEST, as_arithmetic
from pixelrl.backend.kernels import Library, NativeCall, noting_calls

READS_A_VALUE = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# Some others, such as mse_loss, resize their `out` tensor on the way.
WRITES_IN_PLACE = ("mean", "sum", "cat", "stack", "mm", "bmm")
ALLOCATES = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _tensors(values: object) -> list[Tensor]:
    """An ATen call has only these containers. PyTorch's `tree_leaves` would be most of a recording's time."""
    if isinstance(values, Tensor):
        return [values]
    items = values.values() if isinstance(values, dict) else values if isinstance(values, list | tuple) else ()
    return [tensor for item in items for tensor in _tensors(item)]


def _aliases(values: Any) -> Any:
    """They keep their shapes whatever happens to the tensors themselves."""
    if isinstance(values, dict):
        return {name: _aliases(value) for name, value in values.items()}
    if isinstance(values, list | tuple):
        return (list if isinstance(values, list) else tuple)(map(_aliases, values))
    return values.detach() if isinstance(values, Tensor) else values


def _made(result: object, arguments: object) -> list[Tensor]:
    """The results that lie in new memory."""
    given = set(map(_storage, _tensors(arguments)))
    return [tensor for tensor in _tensors(result) if _storage(tensor) not in given]


@cache
def _with_out(function: Any) -> tuple[Any, list[str]] | None:
    """The form of an ATen function that writes into given tensors, and the names of those."""
    if torch.Tag.pointwise not in function.tags and function.overloadpacket.__name__ not in WRITES_IN_PLACE:
        return None
    wanted = [(argument.name, argument.type) for argument in function._schema.arguments]
    for overload in function.overloadpacket.overloads():
        other = getattr(function.overloadpacket, overload)
        names = [argument.name for argument in other._schema.arguments if argument.is_out]
        if names and [(a.name, a.type) for a in other._schema.arguments if not a.is_out] == wanted:
            return other, names
    return None


def _reads_a_value(function: Any, args: Any) -> bool:
    """Whether a tensor's value reaches Python, or decides the result's shape."""
    if function.overloadpacket.__name__ == "index":  # indexing does so only with a mask
        return any(index.dtype == torch.bool for index in _tensors(args[1]))
    return bool(READS_A_VALUE.intersection(function.tags))


def _compute_into(outputs: Sequence[Tensor], compute: Callable[[], object]) -> None:
    for output, fresh in zip(outputs, _tensors(compute()), strict=True):
        output.copy_(fresh)


class Dispatched(TorchDispatchMode):
    """Sees each of PyTorch's calls."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping would import the compiler, which takes a second or two of every start


class Survey(Dispatched):
    """Finds out whether a call could be recorded, and how much memory its tape would hold."""

    reads_a_value = False
    bytes = 0

    def __torch_dispatch__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        self.reads_a_value |= _reads_a_value(function, args)
        self.bytes += sum(tensor.untyped_storage().nbytes() for tensor in _made(result, (args, kwargs)))
        return result


class Tape(Dispatched):
    def __init__(self, library: Library | None = None) -> None:
        super().__init__()
        self.library = library
        self.result: Any = None
        self.calls: list[Callable[[], object]] = []
        self.held: list[object] = []
        """The calls know their tensors by address, so those must stay alive."""

    @property
    def has_recorded(self) -> bool:
        return bool(self.calls)

    def load(self, fixed: Tensor, fresh: Tensor) -> None:
        if self.library and fresh.dtype == torch.uint8 and fresh.numel() > LARGEST and fresh.is_contiguous():
            self.library.call("copied", fresh.view(-1), fixed.view(-1))
        else:
            fixed.copy_(fresh)

    def play(self, call: Callable[[], Any]) -> Any:
        if self.calls:
            with torch.inference_mode():
                for recorded in self.calls:
                    recorded()
            return self.result
        with noting_calls(self.add), self:
            self.result = call()
        if self.library:
            self.held.append(self.calls)
            self.calls = self.library.joined(self.calls)
        return self.result

    def add(self, call: Callable[[], object], arguments: object) -> None:
        self.calls.append(call)
        self.held.append(arguments)

    def __torch_dispatch__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        if torch.Tag.inplace_view in function.tags:
            return result
        if function is torch.ops.aten.lift_fresh.default:  # `torch.tensor(0.0)` must be 0 again at each playing
            self.add(partial(result.detach().copy_, result.detach().clone()), ())
        self.held.append(made := _made(result, (args, kwargs)))
        # A view makes nothing and changes nothing, and so is left off the tape.
        if function.overloadpacket.__name__ not in ALLOCATES and (made or function._schema.is_mutable):
            args, kwargs, outputs = _aliases((args, kwargs, result))
            if self.library and (parts := as_arithmetic(function.overloadpacket.__name__, args, kwargs, outputs)):
                for part in parts:
                    self.add(NativeCall(self.library.entry("arithmetic"), part.packed(), b""), part)
            else:
                self.add(self._bound(function, args, kwargs, outputs if made else ()), (args, kwargs))
        return result

    @staticmethod
    def _bound(function: Any, args: Any, kwargs: Any, result: Any) -> Callable[[], object]:
        outputs, again = _tensors(result), partial(function._op, *args, **kwargs)
        if not outputs:
            return again
        if (found := _with_out(function)) and len(found[1]) == len(outputs) and not isinstance(result, list):
            return partial(found[0]._op, *args, **kwargs, **dict(zip(found[1], outputs, strict=True)))
        return partial(_compute_into, outputs, again)
