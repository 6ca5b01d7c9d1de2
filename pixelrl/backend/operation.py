"""An operation is a PyTorch function with a twin in C++. The PyTorch defines it, and runs whenever there is doubt."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, ParamSpec, TypeVar

import torch
from torch import nn
from torch.nn.modules import module as every_module

from pixelrl.backend.fingerprints import fingerprint_of
from pixelrl.backend.kernels import current_kernels
from pixelrl.backend.twins.verified import VERIFIED
from pixelrl.support.terminal import note

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")


def hook_tables(module: nn.Module) -> Iterator[dict[int, Any]]:
    """PyTorch's own tables of the hooks that concern this module. PyTorch changes them in place."""
    for kind in HOOKS:
        yield getattr(every_module, f"_global_{kind}")
        yield from (getattr(part, f"_{kind}") for part in module.modules())


@dataclass
class Operation:
    reference: Callable[..., Any]
    twin: Callable[..., Any]
    layers: tuple[type[nn.Module], ...]

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.reference, *(kind.forward for kind in self.layers))

    @cached_property
    def unedited(self) -> bool:
        name = self.reference.__name__
        if not (same := self.fingerprint == VERIFIED.get(name)):
            note(
                f"{name} has been edited, so it runs in PyTorch."
                " Once its C++ twin does the same, run scripts/verify_twins.py."
            )
        return same

    def knows(self, argument: object) -> bool:
        """A twin reads a layer's weights and never calls it, which is right only for a plain layer without hooks."""
        if not isinstance(argument, nn.Module):
            return True
        plain = (
            type(part) in (nn.ModuleList, *self.layers) and "forward" not in vars(part) for part in argument.modules()
        )
        return all(plain) and not any(hook_tables(argument))


OPERATIONS: dict[str, Operation] = {}


def twinned(
    twin: Callable[..., Any], layers: tuple[type[nn.Module], ...] = ()
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Run `twin` in the function's place, as long as the function is the one that the twin was tested against.

    The twin gets a `Library` and the same arguments. It returns NotImplemented where it would be wrong or slower.
    """

    def decorate(reference: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        name = reference.__name__
        OPERATIONS[name] = operation = Operation(reference, twin, layers)

        @wraps(reference)
        def choose(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            if not torch.compiler.is_compiling() and (kernels := current_kernels.get()):
                suited = operation.unedited and all(map(operation.knows, (*arguments, *keywords.values())))
                if suited and (library := kernels.library):
                    result: Result = twin(library, *arguments, **keywords)
                    if result is not NotImplemented:
                        kernels.used.add(name)
                        return result
                kernels.declined.add(name)
            return reference(*arguments, **keywords)

        return choose

    return decorate
