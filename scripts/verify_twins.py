"""Test every C++ twin against its PyTorch. If all agree, note the code that they were tested against.

    python scripts/verify_twins.py

Run it after editing an operation, or a helper or a constant that one uses. Until then that operation runs in PyTorch.
"""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

from pixelrl.backend.operation import OPERATIONS
from pixelrl.backend.twins import verified

for package in map(import_module, ("pixelrl.agents", "pixelrl.augment", "pixelrl.encoders", "pixelrl.networks")):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        import_module(module.name)
fingerprints = {name: OPERATIONS[name].fingerprint for name in sorted(OPERATIONS)}
verified.VERIFIED.update(fingerprints)  # in this process alone, so that the tests reach the twins
if status := pytest.main(["-q", "-x", str(Path(__file__).parents[1] / "tests/backend/test_operations.py")]):
    sys.exit(status)
lines = [f'    "{name}": "{fingerprint}",' for name, fingerprint in fingerprints.items()]
Path(verified.__file__).write_text("\n".join([f'"""{verified.__doc__}"""', "", "VERIFIED = {", *lines, "}", ""]))
