"""The cache of compiled operations. A stand-in source keeps each compilation short."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from filelock import FileLock

from pixelrl.backend import compiler
from pixelrl.backend.compute import choose_compute
from pixelrl.settings.resolve import resolve

library = compiler.library.__wrapped__


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    (tmp_path / "operations.cpp").write_text('extern "C" int answer() { return 42; }')
    monkeypatch.setattr(compiler, "SOURCES", tmp_path)
    monkeypatch.setattr(compiler, "user_cache_path", lambda name: tmp_path / "home" / name)
    return tmp_path / "home/pixelrl"


@pytest.mark.parametrize("length", [0, 4096])
def test_a_library_that_was_cut_short_is_built_again(cache, length):
    library(False)
    (path,) = cache.glob("*.so")
    whole = path.read_bytes()
    path.unlink()  # this process has the old file mapped
    path.write_bytes(whole[:length])
    assert library(False).answer() == 42
    assert whole in [each.read_bytes() for each in cache.glob("*.so")]


def test_runs_that_start_together_compile_once(monkeypatch):
    monkeypatch.setenv("CXX", """sh -c 'echo >> compilations; sleep 0.2; c++ "$@"' sh""")
    with ThreadPoolExecutor(3) as pool:
        assert [each.answer() for each in pool.map(library, [False] * 3)] == [42] * 3
    assert Path("compilations").read_text() == "\n"


def test_a_stuck_compilation_is_not_waited_for_without_end(cache, monkeypatch):
    library(False)
    (built,) = cache.glob("*.so")
    built.unlink()
    monkeypatch.setattr(compiler, "WAIT_SECONDS", 0.1)
    with ThreadPoolExecutor(1) as pool, FileLock(cache / f"{built.stem.rpartition('-')[0]}.lock"):
        assert pool.submit(library, False).result(60).answer() == 42


def test_a_home_that_cannot_be_written_costs_only_the_compiling(cache, capsys):
    cache.parent.touch()  # root may write to any folder, but not below a file
    assert library(False).answer() == 42
    said = capsys.readouterr().err
    assert "XDG_CACHE_HOME" in said and "g++" not in said


@pytest.mark.parametrize("built_for", [None, ""], ids=["the same CPU", "an older CPU"])
def test_a_node_without_a_compiler_uses_what_the_login_node_built(monkeypatch, built_for):
    library(False, built_for)
    monkeypatch.setenv("PATH", os.devnull)
    assert library(False).answer() == 42
    with pytest.raises(compiler.CannotCompileError):
        library(True)


@pytest.mark.parametrize("broken", ["no-such-compiler", "false"])
def test_without_a_working_compiler_one_line_says_so(broken, monkeypatch, capsys):
    monkeypatch.setenv("CXX", broken)
    monkeypatch.setattr("pixelrl.backend.compute.library", library)
    assert choose_compute(resolve({"device": "cpu"})).kernels is None
    assert capsys.readouterr().err.count("Updates run uncompiled") == 1
