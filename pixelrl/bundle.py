"""An observation is one array or tensor, or several under names: cameras first, and then vectors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

LAST_ACTIONS = "policy.last_actions"
"""The part that holds them, if the policy is given any: `[..., count, action size]`, the newest last.

It is 0 for a step before the episode's start, so a discrete action is its number plus 1.
"""


class Bundle:
    """Named arrays or tensors that share their leading axes. What is done to those axes is done to each."""

    def __init__(self, named: Mapping[str, Any]) -> None:
        self.named = dict(named)

    def __getitem__(self, key: Any) -> Any:
        """A part by its name, or all of them at an index."""
        return self.named[key] if isinstance(key, str) else each(lambda part: part[key], self)

    def __len__(self) -> int:
        return len(first(self))

    @property
    def shape(self) -> Any:
        """The first camera's. All have the same height and width."""
        return first(self).shape

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in leaves(self))

    def flatten(self, start: int, end: int) -> Any:
        return each(lambda part: part.flatten(start, end), self)

    def unflatten(self, axis: int, sizes: Sequence[int]) -> Any:
        return each(lambda part: part.unflatten(axis, sizes), self)

    def index_select(self, axis: int, index: Any) -> Any:
        return each(lambda part: part.index_select(axis, index), self)

    def to(self, device: Any) -> Any:
        return each(lambda part: part.to(device), self)

    def split(self, size: int) -> list[Any]:
        return [self[start : start + size] for start in range(0, len(self), size)]


def packed(named: Mapping[str, Any]) -> Any:
    """A part that is alone stays a plain array or tensor."""
    return Bundle(named) if len(named) > 1 else next(iter(named.values()))


def leaves(whole: Any) -> list[Any]:
    return list(whole.named.values()) if isinstance(whole, Bundle) else [whole]


def first(whole: Any) -> Any:
    return leaves(whole)[0]


def each(function: Callable[..., Any], *wholes: Any) -> Any:
    """`function` of the wholes' matching parts."""
    if not isinstance(wholes[0], Bundle):
        return function(*wholes)
    return Bundle({name: function(*[whole.named[name] for whole in wholes]) for name in wholes[0].named})


def refilled(like: Sequence[Any], parts: Iterable[Any]) -> list[Any]:
    """The reverse of listing the leaves of several wholes."""
    rest = iter(parts)
    return [each(lambda _: next(rest), whole) for whole in like]


def with_last_actions(seen: Any, actions: Any) -> Any:
    return Bundle((seen.named if isinstance(seen, Bundle) else {"observation": seen}) | {LAST_ACTIONS: actions})


def without_last_actions(whole: Bundle) -> tuple[Any, Any]:
    """What is seen, and the actions."""
    return packed({name: part for name, part in whole.named.items() if name != LAST_ACTIONS}), whole[LAST_ACTIONS]
