"""From an expression to one augmentation."""

from collections.abc import Sequence
from inspect import Parameter, signature
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor

from pixelrl.augment.base import Builtin, beside
from pixelrl.augment.own import Own
from pixelrl.bundle import each, leaves
from pixelrl.core import Augment
from pixelrl.errors import InputError, shorten, unknown
from pixelrl.imaging.resizing import fit
from pixelrl.settings.conversion import explain
from pixelrl.settings.expression import KORNIA, Call, parse
from pixelrl.spec import EnvSpec
from pixelrl.support.plugins import import_object

# By name, so that a run imports kornia only if it uses it.
CATALOGUE = {
    "shift": "windows:Shift",
    "crop": "windows:Crop",
    "translate": "windows:Translate",
    "flip": "geometric:Flip",
    "rot90": "geometric:Rot90",
    "rotate": "geometric:Rotate",
    "pad_resize": "geometric:PadResize",
    "cutout": "occluding:Cutout",
    "cutout_colour": "occluding:CutoutColour",
    "overlay": "occluding:Overlay",
    "chroma_key": "keying:ChromaKey",
    "grayscale": "photometric:Grayscale",
    "jitter": "photometric:Jitter",
    "tint": "photometric:Tint",
    "channel_mix": "photometric:ChannelMix",
    "intensity": "photometric:Intensity",
    "noise": "photometric:Noise",
    "blur": "photometric:Blur",
    "conv": "photometric:Conv",
    "frequency_mask": "photometric:FrequencyMask",
}
SPELLINGS = {"cutout_color": "cutout_colour", "greyscale": "grayscale"}


def builtin(name: str) -> type[Builtin]:
    if name not in CATALOGUE:
        raise unknown("augmentation", name, ["none", "oneof", *CATALOGUE])
    kind: type[Builtin] = resolve_name(f"pixelrl.augment.{CATALOGUE[name]}")
    return kind


class Compound:
    """Made of other augmentations, whose declarations it passes on."""

    def __init__(self, members: list[Augment]) -> None:
        self.members = members
        self.changes_colours = any(getattr(member, "changes_colours", False) for member in members)
        self.frame_by_frame = all(getattr(member, "frame_by_frame", False) for member in members)


class Chain(Compound):
    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        for step in self.members:
            stacks = step(stacks, rng)
        return stacks


class OneOf(Compound):
    """Each sample takes one of the branches with probability `p`, and is otherwise only fitted to their size."""

    def __init__(self, branches: list[Augment], p: float) -> None:
        super().__init__(branches)
        self.chances = [p / len(branches)] * len(branches) + [1 - p]
        self.sizes: dict[int, int] = {}

    def size_for(self, side: int) -> int:
        if side not in self.sizes:
            sizes = {output_size(branch, side) for branch in self.members}
            if len(sizes) > 1:
                raise InputError(f"The branches of oneof give different sizes: {sorted(sizes)}. Crop outside it.")
            self.sizes[side] = sizes.pop()
        return self.sizes[side]

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        size = self.size_for(stacks.shape[-2])
        chosen = rng.choice(len(self.chances), len(stacks), p=self.chances)
        *taken, left = (
            stacks.index_select(0, beside(stacks, np.flatnonzero(chosen == number)))
            for number in range(len(self.chances))
        )
        groups = [branch(rows, rng) for branch, rows in zip(self.members, taken, strict=True) if len(rows)]
        # Gathering copies whole stacks at a time, where scattering would copy byte by byte.
        places = beside(stacks, chosen.argsort(kind="stable").argsort())
        return torch.cat([*groups, fit(left, size)]).index_select(0, places)


class OfParts(Compound):
    """`augments` is packed as an observation is."""

    def __init__(self, augments: Any) -> None:
        super().__init__(leaves(augments))
        self.augments = augments

    def __call__(self, stacks: Any, rng: np.random.Generator, /) -> Any:
        return each(lambda augment, part: augment(part, rng), self.augments, stacks)


def output_size(augment: Augment, side: int) -> int:
    """The side of the images that `augment` returns. Calling it here also finds its faults before training does."""
    stacks = torch.zeros(2, 3, side, side, 3, dtype=torch.uint8)
    contract = "An augmentation takes (stacks, rng), and returns square uint8 [batch, frames, height, width, 3]."
    try:
        result = augment(stacks, np.random.default_rng(0))
        size = int(result.shape[-2])
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The augmentation failed: {error!r}. {contract}") from error
    if result.dtype != torch.uint8 or result.shape != (2, 3, size, size, 3):
        raise InputError(f"The augmentation returned {result.dtype} {list(result.shape)}. {contract}")
    return size


def arguments_of(name: str) -> list[str]:
    """The keywords that a call of this name takes, besides `p`."""
    if ":" not in name:
        return [] if name in ("none", "oneof") else list(builtin(SPELLINGS.get(name, name)).model_fields)
    if name.startswith(KORNIA):
        from pixelrl.augment.from_kornia import kornia_class

        kind = kornia_class(name.removeprefix(KORNIA))
    else:
        kind = import_object(name)
    named = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    return [key for key, parameter in signature(kind).parameters.items() if parameter.kind in named and key != "p"]


def _own(name: str, settings: dict[str, object]) -> Augment:
    if name.startswith("kornia."):
        raise InputError(f"kornia's classes need an adapter. Write {KORNIA}{name.partition(':')[2]} to get it.")
    kind = import_object(name)
    try:
        return Own(name, kind(**settings))
    except Exception as error:
        raise InputError(f"Cannot make {name}: {error}. Check its arguments.") from error


def _instance(call: Call, settings: dict[str, object]) -> Augment:
    if call.is_own_code:
        return _own(call.name, settings)
    name, arguments = SPELLINGS.get(call.name, call.name), arguments_of(call.name)
    if unknown_keys := settings.keys() - arguments:
        raise unknown(f"argument of {name}", min(unknown_keys), ["p", *arguments])
    if name.startswith(KORNIA):
        from pixelrl.augment.from_kornia import FromKornia

        return FromKornia(name.removeprefix(KORNIA), settings)
    if name in ("none", "oneof"):
        return Chain([])
    try:
        augment = builtin(name)(**settings)
    except ValidationError as error:
        raise InputError(f"In {name}, {explain(error)}") from None
    return Chain([]) if augment.has_no_strength else augment


def _build_call(call: Call, depth: bool) -> Augment:
    settings: dict[str, object] = dict(call.settings)
    p = settings.pop("p", None)
    augment = _instance(call, settings)
    p = getattr(augment, "default_p", 1.0) if p is None else p
    if not isinstance(p, int | float) or not 0 <= p <= 1:
        raise InputError(f"In {call.name}, p cannot be {shorten(p)}: it is a probability, from 0 to 1.")
    if (call.name == "oneof") != bool(call.branches):
        raise InputError(f"Cannot read {call.name}(...). Only oneof lists augmentations; the rest take key=value.")
    if call.branches:
        return OneOf([_build(branch, depth) for branch in call.branches], p)
    if depth and getattr(augment, "changes_colours", False):
        return Chain([])
    return augment if p == 1 else OneOf([augment], p)


def _build(calls: Sequence[Call], depth: bool) -> Augment:
    steps = [_build_call(call, depth) for call in calls]
    return steps[0] if len(steps) == 1 else Chain(steps)


def augmentation(expression: str) -> Augment:
    """The augmentation that `--aug EXPRESSION` names, as a function of `(stacks, rng)`.

    `stacks` is a uint8 tensor `[batch, frames, height, width, 3]`, and `rng` a NumPy generator.
    """
    return _build(parse(expression), depth=False)


def augmentation_of_parts(expression: str, spec: EnvSpec) -> Augment:
    """Augments each image of an observation with a draw of its own, and leaves its vectors as they are."""
    calls = parse(expression)
    if all(part.depth for part in spec.images) and Compound([augmentation(expression)]).changes_colours:
        raise InputError(f"{shorten(expression)} changes colours, and this agent sees only depth. Leave those out.")
    return OfParts(spec.for_each(lambda part: _build(calls, part.depth) if part.is_image else Chain([])))
