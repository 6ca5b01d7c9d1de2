"""The vectors that `--vectors` chooses."""

from collections.abc import Mapping

from pixelrl.errors import InputError, unknown
from pixelrl.settings.observed import parse_vectors
from pixelrl.spec import PartSpec


def vector_parts(asked: str, sizes: Mapping[str, int]) -> list[PartSpec]:
    parts = []
    for name, stretch in parse_vectors(asked).items():
        if not sizes:
            raise InputError("This environment observes no vectors. Leave out --vectors.")
        if name not in sizes:
            raise unknown("vector", name, sizes)
        start, stop = stretch or (0, None)
        stop = sizes[name] if stop is None else stop
        if not start < stop <= sizes[name]:
            raise InputError(f"{name} has {sizes[name]} numbers, so --vectors cannot take [{start}:{stop}] of it.")
        parts.append(PartSpec(name, (stop - start,), span=(start, stop) if stretch else None))
    return parts
