"""Test that recorded updates equal their Python. If they do, note the code that they were tested with.

    python scripts/verify_recordings.py

Run it after editing agents/, networks/ or encoders/, if your edit keeps the contract in docs/extending.md#speed.
Until then, an update that goes through an edited module runs as Python.
"""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

from pixelrl.backend import tested_modules
from pixelrl.backend.contract import WITH_LOSSES
from pixelrl.backend.fingerprints import fingerprint_of_file

TESTS = Path(__file__).parents[1] / "tests/backend/test_fast_updates.py"


def fingerprints() -> dict[str, str]:
    modules = [
        each.name for name in WITH_LOSSES for each in pkgutil.iter_modules(import_module(name[:-1]).__path__, name)
    ]
    return {name: fingerprint_of_file(Path(import_module(name).__file__)) for name in modules}


def write(tested: dict[str, str]) -> None:
    lines = [f'    "{name}": "{fingerprint}",' for name, fingerprint in tested.items()]
    text = "\n".join([f'"""{tested_modules.__doc__}"""', "", "TESTED = {", *lines, "}", ""])
    Path(tested_modules.__file__).write_text(text)


if __name__ == "__main__":
    tested_modules.TESTED.update(now := fingerprints())  # in this process alone, so that the tests reach the recordings
    if status := pytest.main(["-q", "-x", str(TESTS), "-k", "bit_for_bit"]):
        sys.exit(status)
    write(now)
