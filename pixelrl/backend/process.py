"""Tuning this process: its allocator and its threads."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import cv2
import psutil
import torch

M_MXFAST, M_TRIM_THRESHOLD, M_MMAP_MAX = 1, -1, -4
MADV_HUGEPAGE = 14
PAGE = 4096
HUGE_HEAP_BYTES = 256 * 2**20
FIRST_PROCESS = os.getpid()

# A forked child lacks its parent's OpenMP threads, and would wait for them forever. So PyTorch gets one there.
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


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


def usable_threads(at_most: int) -> int:
    """How many threads to use. A limit of 0 gives one for each core."""
    return min(at_most, usable_cores(logical=True)) or usable_cores()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count if os.getpid() == FIRST_PROCESS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def tune_process() -> None:
    tune_allocator()
    cv2.setNumThreads(0)
