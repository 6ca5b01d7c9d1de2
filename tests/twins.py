"""The C++ for tests: this machine's build, or the program that scripts/check_operations.sh names."""

import os
import shlex
import struct
import subprocess
from functools import cache

import torch

from pixelrl.backend.compiler import library
from pixelrl.backend.kernels import Kernels, Library, pack

RUNNER = os.environ.get("PIXELRL_TEST_RUNNER")


@cache
def runner(reduced):
    return subprocess.Popen(shlex.split(f"{RUNNER}{reduced:d}"), stdin=subprocess.PIPE, stdout=subprocess.PIPE)


class InRunner(Library):
    """Sends each call to backend/cpp/runner.cpp, and copies its tensors back."""

    def has(self, name):
        return self.problem(name) != "not built"

    def call(self, name, *arguments):
        if problem := self.problem(name, *arguments):
            raise ValueError(problem)

    def problem(self, name, *arguments):
        process = runner(self.reduced)
        messages = [f"pixelrl_{name}\0".encode(), *pack(self.threads, arguments)]
        tensors = [torch.empty(0) if each is None else each for each in arguments if not isinstance(each, int | float)]
        contents = [each.detach().view(-1).view(torch.uint8).numpy().data for each in tensors]
        process.stdin.writelines(struct.pack("q", len(each)) + each for each in (*messages, *contents))
        process.stdin.flush()
        problem, *results = (
            process.stdout.read(*struct.unpack("q", process.stdout.read(8))) for _ in range(1 + len(tensors))
        )
        for content, result in zip(contents, results, strict=True):
            content[:] = result
        return problem.decode()


def kernels(dtype=torch.float32, threads=1, target=None):
    def built(reduced):
        return InRunner(None, threads, reduced) if RUNNER else Library(library(reduced, target), threads, reduced)

    return Kernels(built(False), built(True) if dtype == torch.bfloat16 else None)
