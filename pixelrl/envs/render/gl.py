"""Choosing the OpenGL backend. dm_control reads the choice when it is imported, so make it before that."""

import ctypes
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module, reload
from pathlib import Path

from pixelrl.errors import InputError, TrainingError

INSTALL_LINE = "sudo apt-get install -y libegl1 libgl1-mesa-dri libopengl0"
BACKENDS = ("egl", "osmesa", "glfw")
ALREADY_TRIED = "PIXELRL_GL_TRIED"
"""A variable by which a process tells its children of a backend that works, since trying one takes half a second."""


def candidates(platform: str) -> tuple[str, ...]:
    return BACKENDS if platform.startswith("linux") else ("glfw",)


@cache
def _probe(backend: str, cuda_index: int | None) -> subprocess.CompletedProcess[str]:
    """Try the backend in a child process, since a broken one can abort whichever process loads it."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("gl_probe.py")), str(cuda_index)]
    return subprocess.run(command, env=os.environ | {"MUJOCO_GL": backend}, capture_output=True, text=True)


@cache
def load_triton_first() -> None:
    """PyPI's Linux torch loads Triton when it first needs it. Triton and Mesa's software renderer each have an LLVM
    of their own, and if Mesa's is already loaded, Triton calls into it and crashes."""
    if sys.platform != "linux":
        return
    usual_flags = sys.getdlopenflags()
    if hasattr(ctypes.CDLL(None), "LLVMContextCreate"):  # the user's script has loaded Mesa before us
        # Triton then prefers its own functions. We do not always ask that, as it bypasses a preloaded malloc.
        sys.setdlopenflags(usual_flags | os.RTLD_DEEPBIND)
    try:
        with suppress(ImportError):
            import_module("triton")
    finally:
        sys.setdlopenflags(usual_flags)


def choose_backend(cuda_index: int | None = None) -> str:
    """Set MUJOCO_GL, unless the user has."""
    load_triton_first()
    os.environ.setdefault("DISABLE_RENDER_THREAD_OFFLOADING", "1")
    asked = os.environ.get("MUJOCO_GL")
    if asked and asked not in BACKENDS:
        raise InputError(f"MUJOCO_GL is {asked!r}. Unset it, or choose from: {', '.join(BACKENDS)}.")
    if asked and asked == os.environ.get(ALREADY_TRIED):
        return asked
    # If the user's script has imported dm_control, it has already chosen: GLFW, even where there is no display.
    dm_render = sys.modules.get("dm_control._render")
    options = [asked] if asked else list(candidates(sys.platform))
    if dm_render:
        options.sort(key=lambda backend: backend != dm_render.BACKEND)
    for backend in options:
        trial = _probe(backend, cuda_index)
        if trial.returncode == 0:
            os.environ["MUJOCO_GL"] = backend
            if trial.stdout.strip().isdecimal():
                os.environ.setdefault("MUJOCO_EGL_DEVICE_ID", trial.stdout.strip())
            if dm_render and backend != dm_render.BACKEND:
                reload(dm_render)
            return backend
    raise cannot_render(f"no OpenGL backend works (tried {', '.join(options)})")


def cannot_render(cause: object) -> TrainingError:
    return TrainingError(
        f"Cannot render: {cause}. Unset MUJOCO_GL if it is set. On Debian or Ubuntu, run: {INSTALL_LINE}"
    )
