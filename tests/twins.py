"""The C++ for tests. It imports little, so that the operations' tests run in a bare environment."""

import torch

from pixelrl.backend.compiler import library
from pixelrl.backend.kernels import Kernels, Library


def kernels(dtype=torch.float32, threads=1, target=None):
    reduced = Library(library(True, target), threads, reduced=True) if dtype == torch.bfloat16 else None
    return Kernels(Library(library(False, target), threads), reduced)
