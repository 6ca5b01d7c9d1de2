import pytest

from pixelrl.errors import TrainingError
from pixelrl.study import ablate
from pixelrl.study.worker import finish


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
