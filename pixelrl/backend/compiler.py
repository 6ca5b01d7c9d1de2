"""Compiling the operations on first use, and keeping the result in the user's cache."""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from platformdirs import user_cache_path

from pixelrl.support.files import write_atomically
from pixelrl.support.terminal import note

SOURCES = Path(__file__).with_name("cpp")
FLAGS = ["-std=c++17", "-O3", "-fopenmp-simd", "-fno-math-errno", "-ffp-contract=fast", "-fPIC", "-pthread", "-shared"]
AVX512 = "avx512_f avx512_cd avx512_vl avx512_bw avx512_dq"
# Quickest first, each with the instructions that it needs. The last suits any CPU, arm64 too.
TARGETS = {
    "-march=skylake-avx512 -mavx512bf16 -mprefer-vector-width=512": f"{AVX512} avx512_bf16",
    "-march=skylake-avx512 -mprefer-vector-width=512": AVX512,
    "-march=haswell": "avx2 fma3",
    "": "",
}
# An environment's worker is told its targets in this variable, since importing torch would double its start.
KNOWN_TARGETS = "PIXELRL_CPU_TARGETS"
WAIT_SECONDS = 90


class CannotCompileError(Exception):
    pass


class Program(NamedTuple):
    main: Path
    """The file to compile. Its headers are in the same folder."""
    flags: tuple[str, ...]


def targets_of_this_cpu() -> list[str]:
    if KNOWN_TARGETS in os.environ:
        return os.environ[KNOWN_TARGETS].split(",")
    import torch

    present = torch.cpu.get_capabilities()
    return [target for target, needs in TARGETS.items() if all(map(present.get, needs.split()))]


def command(program: Program, target: str) -> list[str]:
    return [*shlex.split(os.environ.get("CXX") or "c++"), *FLAGS, *target.split(), *program.flags]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _stem(program: Program, target: str) -> str:
    """The start of a library's file name. It omits the compiler's version, as a cluster's nodes often have none."""
    source = b"".join(path.read_bytes() for path in sorted(program.main.parent.glob("*.?pp")))
    system = (command(program, target), platform.system(), platform.machine(), platform.libc_ver())
    return f"{program.main.stem}-{_digest(repr(system).encode() + source)}"


def _cached(program: Program, target: str) -> ctypes.CDLL | None:
    """A library is loaded only if it has the checksum in its name, since a truncated one would kill the process."""
    with suppress(OSError):
        for path in user_cache_path("pixelrl").glob(f"{_stem(program, target)}-*.so"):
            if path.stem.endswith(_digest(path.read_bytes())):
                return ctypes.CDLL(str(path))
    return None


def _compiled(program: Program, target: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        output = Path(folder) / "library.so"
        arguments = [*command(program, target), str(program.main), "-o", str(output)]
        subprocess.run(arguments, capture_output=True, check=True, errors="replace")
        data, cache_folder = output.read_bytes(), user_cache_path("pixelrl")
        try:
            cache_folder.mkdir(parents=True, exist_ok=True)
            with FileLock(cache_folder / "lock"):  # a process that gave up waiting for its turn may write too
                write_atomically(cache_folder / f"{_stem(program, target)}-{_digest(data)}.so", data)
        except OSError as error:
            note(f"Cannot write to {cache_folder} ({error.strerror}), so each run compiles again. Set XDG_CACHE_HOME.")
        return _cached(program, target) or ctypes.CDLL(str(output))


def _compiled_once(program: Program, target: str) -> ctypes.CDLL:
    """Of processes that start together, one compiles and the others wait for its library."""
    with ExitStack() as turn:
        with suppress(OSError):  # the cache cannot be written, or the other process is stuck
            turn.enter_context(FileLock(user_cache_path("pixelrl") / f"{_stem(program, target)}.lock", WAIT_SECONDS))
        return _cached(program, target) or _compiled(program, target)


def built(program: Program, target: str | None = None) -> ctypes.CDLL:
    best, *slower = targets_of_this_cpu() if target is None else [target]
    try:
        return _cached(program, best) or _compiled_once(program, best)
    except (OSError, subprocess.CalledProcessError) as error:
        for other in slower:  # perhaps a login node with an older CPU has built one
            if found := _cached(program, other):
                return found
        said = getattr(error, "stderr", "").splitlines()
        raise CannotCompileError(next((line for line in said if "error" in line), str(error))) from error


@cache
def library(reduced: bool, target: str | None = None) -> ctypes.CDLL:
    """The operations. With `reduced`, products round their factors to bfloat16."""
    return built(Program(SOURCES / "operations.cpp", (f"-DREDUCED={reduced:d}",)), target)
