"""Compiling tqc.cpp, once for each CPU, compiler and version of the source."""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

SOURCES = Path(__file__).parents[1] / "native"
FLAGS = ["-std=c++17", "-O3", "-fopenmp-simd", "-fno-math-errno", "-ffp-contract=fast", "-fPIC", "-pthread"]
X86 = platform.machine().lower() in ("x86_64", "amd64")
THIS_CPU = ("-march=native", "-mprefer-vector-width=512") if X86 else ("-mcpu=native",)


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


@cache
def library(reduced: bool, target: tuple[str, ...] = THIS_CPU) -> ctypes.CDLL:
    """Raises OSError or CalledProcessError where there is no compiler that can build it."""
    command = [*compiler(), *FLAGS, *target, f"-DREDUCED={reduced:d}"]
    # The macros name the compiler and the CPU's instructions, and a cluster's machines share one home.
    macros = subprocess.run([*command, "-dM", "-E", "-x", "c++", os.devnull], capture_output=True, check=True).stdout
    source = b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.?pp")))
    key = hashlib.sha256(shlex.join(command).encode() + macros + source).hexdigest()[:16]
    path = user_cache_path("pixelrl", ensure_exists=True) / f"tqc-{key}.so"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            built = Path(folder) / path.name
            subprocess.run([*command, "-shared", SOURCES / "tqc.cpp", "-o", built], capture_output=True, check=True)
            built.replace(path)
    return ctypes.CDLL(str(path))
