"""Triton crashes if it is loaded, in the usual way, after Mesa's software renderer."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

# A CPU build of torch comes without Triton. This stand-in fails when the real one would.
STAND_IN = """
import ctypes, os, sys
if hasattr(ctypes.CDLL(None), "LLVMContextCreate") and not sys.getdlopenflags() & os.RTLD_DEEPBIND:
    os._exit(139)
"""
DRAW_THEN_LOAD = """
import sys
from pixelrl.envs.make import make_env
from pixelrl.settings.resolve import resolve
flags = sys.getdlopenflags()
env = make_env(resolve({}).environment, "training")
import triton
assert sys.getdlopenflags() == flags and env.reset(1).frame.std() > 3
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Triton is Linux's")
@pytest.mark.parametrize("users_import", ["", "import dm_control.suite"])
def test_triton_loads_after_an_environment_has_drawn(users_import):
    if not find_spec("triton"):
        Path("triton.py").write_text(STAND_IN)
    done = subprocess.run([sys.executable, "-c", users_import + DRAW_THEN_LOAD], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
