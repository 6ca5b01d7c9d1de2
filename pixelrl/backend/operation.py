"""An operation is a PyTorch function with a twin in C++. The PyTorch defines it, and runs whenever there is doubt."""

import ast
import hashlib
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, wraps
from textwrap import dedent
from typing import Any, ParamSpec, TypeVar

import torch
from torch import nn
from torch.nn.modules import module as every_module

from pixelrl.backend.kernels import current_kernels
from pixelrl.support.terminal import note

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")


def hook_tables(module: nn.Module) -> Iterator[dict[int, Any]]:
    """PyTorch's own tables of the hooks that concern this module. They fill and empty in place."""
    for kind in HOOKS:
        yield getattr(every_module, f"_global_{kind}")
        yield from (getattr(part, f"_{kind}") for part in module.modules())


def fingerprint_of(*functions: Callable[..., Any]) -> str:
    """Of their code. Comments, docstrings and formatting do not count."""
    trees: list[Any] = [ast.parse(dedent(inspect.getsource(function))).body[0] for function in functions]
    code = "".join(
        ast.unparse(part) for tree in trees for part in (tree.args, *tree.body[bool(ast.get_docstring(tree)) :])
    )
    return hashlib.sha256(code.encode()).hexdigest()[:8]


@dataclass
class Operation:
    reference: Callable[..., Any]
    twin: Callable[..., Any]
    fingerprint: str
    layers: tuple[type[nn.Module], ...]

    @property
    def definition(self) -> list[Callable[..., Any]]:
        return [self.reference, *(kind.forward for kind in self.layers if not kind.__module__.startswith("torch."))]

    @cached_property
    def unedited(self) -> bool:
        if (now := fingerprint_of(*self.definition)) != self.fingerprint:
            note(
                f"{self.reference.__name__} has been edited, so it runs in PyTorch."
                f" Once its C++ twin does the same, give it the fingerprint {now}."
            )
        return now == self.fingerprint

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
    twin: Callable[..., Any], fingerprint: str, layers: tuple[type[nn.Module], ...] = ()
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """`fingerprint` is that of the code that `twin` was written for, so an edit of it takes effect.

    The twin gets a `Library` and the same arguments. It returns NotImplemented where it would be wrong or slower.
    """

    def decorate(reference: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        name = reference.__name__
        OPERATIONS[name] = operation = Operation(reference, twin, fingerprint, layers)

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
