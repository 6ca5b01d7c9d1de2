import ast
import hashlib
import importlib
import sys
from pathlib import Path

import gymnasium
import pytest

from pixelrl.settings.resolve import resolve
from pixelrl.storage import sources

FILES = {
    "myenvs/__init__.py": "import gymnasium\ngymnasium.register('Toy-v0', entry_point=f'{__name__}.toy:Toy')\n",
    "myenvs/toy.py": "import numpy\nfrom .parts import reward\nWRAPPER = 'myenvs.wrap:Wrap'\n",
    "myenvs/parts/reward.py": "def reward():\n    import shaping\n    from ..physics import GRAVITY\n",
    "myenvs/physics.py": "import importlib\nimportlib.import_module('tables')\nimport myenvs.toy\n",
    "myenvs/wrap.py": "print 'not Python 3'\n",
    "myenvs/plots.py": "",
    "shaping.py": "",
    "tables.py": "",
}


@pytest.fixture
def checksums(tmp_path, monkeypatch):
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    importlib.invalidate_caches()
    yield lambda: sources.checksums(sources.source_names(resolve({"task": "gym:myenvs:Toy-v0"})))
    del sys.modules["myenvs"], gymnasium.registry["Toy-v0"]


def test_every_file_of_the_users_that_a_module_reaches_is_watched_and_no_other(checksums):
    before = {name: [checksum] for name, checksum in checksums().items()}
    reached = ["myenvs", "myenvs.parts.reward", "myenvs.physics", "myenvs.toy", "myenvs.wrap", "shaping", "tables"]
    assert list(before) == [f"the module {name}" for name in reached]
    Path("myenvs/toy.py").write_text(FILES["myenvs/toy.py"] + "# a comment\n")
    Path("myenvs/parts/reward.py").write_text(FILES["myenvs/parts/reward.py"] + "    return 2\n")
    assert sources.changed(before, checksums()) == ["the module myenvs.parts.reward"]


def test_an_unchanged_run_of_an_older_format_is_not_stale(checksums):
    stored = hashlib.sha256(ast.unparse(ast.parse(FILES["myenvs/__init__.py"])).encode()).hexdigest()[:16]
    format_2 = sources.recorded({"format_version": 2, "sources": {"the module myenvs": [stored]}})
    assert not sources.changed(format_2, checksums())
    assert not sources.changed(sources.recorded({"format_version": 1}), checksums())
    Path("myenvs/__init__.py").write_text("SCALE = 2\n")
    assert sources.changed(format_2, checksums()) == ["the module myenvs"]


def test_all_of_the_demonstrations_are_watched():
    names = sources.source_names(resolve({}).model_copy(update={"demonstrations": "shown"}))
    episode = Path("shown/monday/episode.npz")
    episode.parent.mkdir(parents=True)
    episode.write_bytes(bytes(100_000))
    before = sources.checksums(names)
    Path("shown/.DS_Store").write_text("left by a file manager")
    assert sources.checksums(names) == before
    episode.write_bytes(bytes(99_999) + b"1")
    assert sources.checksums(names) != before
