"""Choosing the device and the precision, and tuning the process for them."""

import ctypes
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import psutil
import torch

from pixelrl.agents.learner import Compute
from pixelrl.agents.native_tqc import is_native
from pixelrl.backend.compiler import compiler, library
from pixelrl.errors import InputError, shorten
from pixelrl.settings.config import Config
from pixelrl.support.terminal import note

M_MXFAST, M_TRIM_THRESHOLD, M_MMAP_MAX = 1, -1, -4
MADV_HUGEPAGE = 14
PAGE = 4096
HUGE_HEAP_BYTES = 256 * 2**20


@cache
def tune_allocator() -> None:
    """Make glibc keep freed memory, in huge pages. Otherwise each update faults its tensors in again."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL("libc.so.6")
    for option, value in ((M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 2**31 - 1), (M_MXFAST, 0)):
        libc.mallopt(option, value)
    libc.malloc.restype = ctypes.c_size_t
    block = libc.malloc(HUGE_HEAP_BYTES)
    libc.madvise(ctypes.c_size_t(-(-block // PAGE) * PAGE), HUGE_HEAP_BYTES - PAGE, MADV_HUGEPAGE)
    libc.free(ctypes.c_size_t(block))


def usable_cores(logical: bool = False) -> int:
    present = psutil.cpu_count(logical) or 1
    return min(present, len(os.sched_getaffinity(0))) if sys.platform == "linux" else present


def use_threads(threads: int) -> None:
    tune_allocator()
    torch.set_num_threads(min(threads, usable_cores(logical=True)) or usable_cores())
    cv2.setNumThreads(0)


def choose_device(name: str) -> torch.device:
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    present += ["mps"] * torch.backends.mps.is_available()
    name = {"auto": present[min(1, len(present) - 1)], "cuda": "cuda:0"}.get(name, name)
    if name not in present:
        raise InputError(f"This torch has no device {name}. Choose --device from: auto, {', '.join(present)}.")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def native_library(reduced: bool) -> ctypes.CDLL | None:
    try:
        return library(reduced)
    except (OSError, subprocess.CalledProcessError) as error:
        said = getattr(error, "stderr", b"").decode(errors="replace").splitlines()
        cause = next((line for line in said if "error" in line), str(error))
        note(f"Updates run uncompiled, which is slower: {shorten(cause, 120)}. Install g++ or clang++, or set CXX.")
        return None


def choose_compute(config: Config) -> Compute:
    device = choose_device(config.device)
    reduced = config.precision == "bfloat16" or (config.precision == "auto" and has_bfloat16(device))
    compute = Compute(device, torch.bfloat16 if reduced else torch.float32)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if config.compile == "off":
        return compute
    if device.type == "cpu":
        if not (native := native_library(reduced)):
            return compute
        if is_native(config):
            return replace(compute, library=native, native_update=True)
        if config.compile == "on":
            return replace(compute, library=native, compile=True)
        suited = config.encoder == "deep" and hasattr(native, "deep_forward")
        return replace(compute, library=native, native_convolutions=suited)
    if (wanted := config.compile == "on" or device.type == "cuda") and not shutil.which(compiler()[0]):
        note("Updates run uncompiled, which is slower: there is no C++ compiler. Install g++ or clang++, or set CXX.")
        return compute
    return replace(compute, compile=wanted)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    if "model name" in fields:
        return f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"
    return platform.processor() or platform.machine()
