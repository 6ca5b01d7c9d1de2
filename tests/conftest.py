import gc
import os
import signal
import sys

import pytest
import torch
from helpers import CARTPOLE
from hypothesis import settings

from pixelrl.cli.main import main
from pixelrl.envs.render.gl import ALREADY_TRIED, choose_backend
from pixelrl.errors import TrainingError
from pixelrl.study import ablate
from pixelrl.study.worker import finish

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell would have it ignored
os.environ["LP_NUM_THREADS"] = "0"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]))
os.environ[ALREADY_TRIED] = choose_backend()


def pytest_collection_finish():
    gc.freeze()  # or each full collection would visit the millions of objects that the imports have made


@pytest.fixture
def without_figures(monkeypatch):
    """Drawing them is most of a report's time, and tests/report looks at them."""
    monkeypatch.setattr("pixelrl.report.page.write_figures", lambda *_: {})


@pytest.fixture
def in_this_process(monkeypatch, without_figures):
    """A study's runs are real, but wait for no worker to start, and get no figures."""

    def execute(jobs, *_):
        failed = []
        for job in jobs:
            job.prepare()
            try:
                finish(job.folder.path)
            except TrainingError:
                failed.append(job)
        return failed

    monkeypatch.setattr(ablate, "execute", execute)


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, tmp_path_factory, monkeypatch):
    """Modules that a test writes there are forgotten afterwards, so that another may use the same names."""
    monkeypatch.chdir(tmp_path)
    # --real-time takes a lock there, and tests run side by side.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
    known = set(sys.modules)
    yield
    for name in sys.modules.keys() - known:
        if str(getattr(sys.modules[name], "__file__", "")).startswith(str(tmp_path)):
            del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if not folder.startswith(str(tmp_path))]


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and returns its status and all that it printed."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def cartpole_run(tmp_path_factory):
    """A finished run on real MuJoCo. Copy it before changing it."""
    import pixelrl

    settings = CARTPOLE | {"log_images": True, "strong_aug": "cutout", "eval_shifts": "none,colour"}
    return pixelrl.train(out=tmp_path_factory.mktemp("runs") / "cartpole", **settings).out
