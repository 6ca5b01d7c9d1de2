"""Any of kornia's image augmentations, as `kornia:NAME(...)`."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from kornia import augmentation as K
from kornia.augmentation.auto import PolicyAugmentBase
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pixelrl.augment.base import from_planes, to_planes
from pixelrl.errors import InputError, unknown

KINDS = (K.AugmentationBase2D, K.MixAugmentationBaseV2, PolicyAugmentBase)
UNUSABLE = {
    "RandomDissolving": "downloads and runs a diffusion model",
    "RandomTransplantation": "needs a mask of each object",
}
CUTTING = (K.RandomCrop, K.CenterCrop)
"""Acting sees the centre of a frame, at its own scale. Only these classes make smaller images that look like that."""
RANDOM_FUNCTIONS = {
    *("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like"),
    *("bernoulli", "binomial", "multinomial", "normal", "poisson", "_standard_gamma", "_sample_dirichlet"),
    *("bernoulli_", "cauchy_", "exponential_", "geometric_", "log_normal_", "normal_", "random_", "uniform_"),
}


class DrawingFrom(TorchFunctionMode):
    """Gives PyTorch's random functions a generator with this seed, in this thread alone.

    kornia takes no generator. Seeding the global one would disturb the policy's noise, which another thread may draw.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.generator = cache(lambda device: torch.Generator(device).manual_seed(seed))

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.__name__ in RANDOM_FUNCTIONS and kwargs.get("generator") is None:
            device = kwargs.get("device") or next((arg.device for arg in args if isinstance(arg, Tensor)), "cpu")
            kwargs = kwargs | {"generator": self.generator(torch.device(device))}
        return func(*args, **kwargs)


@cache
def classes() -> dict[str, type]:
    """By name. A name is only ever looked up here, so that a stored run cannot reach any other code through it."""
    return {
        name: kind
        for name, kind in (vars(K) | vars(K.auto)).items()
        if isinstance(kind, type) and issubclass(kind, KINDS) and "Base" not in name and not name.endswith("3D")
    }


def kornia_class(name: str) -> type:
    if name in UNUSABLE:
        raise InputError(f"kornia's {name} {UNUSABLE[name]}, which an expression cannot allow. Wrap it in a class.")
    if name not in classes():
        raise unknown("image augmentation of kornia's", name, classes().keys() - UNUSABLE.keys())
    return classes()[name]


class FromKornia:
    """kornia gets a batch's frames one at a time, in floats, and draws the same numbers for each."""

    frame_by_frame = True

    def __init__(self, name: str, settings: dict[str, object]) -> None:
        self.name, kind = name, kornia_class(name)
        parameters = inspect.signature(kind).parameters
        self.default_p = parameters["p"].default if "p" in parameters else 1.0
        arguments = settings | ({"p": 1.0} if "p" in parameters else {})  # the share `p` is chosen outside
        try:
            for key, value in settings.items():
                if parameters[key].annotation in (Tensor, "torch.Tensor"):  # an expression cannot write one
                    arguments[key] = torch.tensor(value, dtype=torch.float32)
            self.module = kind(**arguments)
        except Exception as error:
            raise self._refusal(error) from error
        recolours = issubclass(kind, K.IntensityAugmentationBase2D | K.RandomMixUpV2 | PolicyAugmentBase)
        self.changes_colours = recolours and kind is not K.RandomErasing
        if not settings and self._changes_nothing():  # as kornia's colour jitters do, unless given a strength
            raise InputError(f"kornia:{name} does nothing with its default arguments. Give it a strength.")

    def _changes_nothing(self) -> bool:
        rng = np.random.default_rng(0)
        stacks = torch.from_numpy(rng.integers(256, size=(8, 1, 32, 32, 3), dtype=np.uint8))
        return all(torch.equal(self(stacks, rng), stacks) for _ in range(8))

    def _refusal(self, error: Exception) -> InputError:
        return InputError(f"kornia:{self.name} failed: {str(error).rstrip('.')}. Check its arguments in kornia's docs.")

    def _augmented(self, images: Tensor, seed: int) -> Tensor:
        try:
            with torch.no_grad(), DrawingFrom(seed):
                result: Tensor = self.module(images.contiguous())
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise self._refusal(error) from error
        if result.shape != images.shape and not isinstance(self.module, CUTTING):
            side = images.shape[-1]
            raise InputError(
                f"kornia:{self.name} makes images of {list(result.shape[-2:])} px from those of {side} px, so acting"
                f" would see the scene otherwise than learning does. Give it the size ({side}, {side})."
            )
        return result

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        seed = int(rng.integers(2**63))
        return from_planes(torch.cat([self._augmented(frame, seed) for frame in to_planes(stacks).split(3, 1)], 1))
