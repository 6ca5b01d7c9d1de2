import pytest


@pytest.fixture
def without_figures(monkeypatch):
    monkeypatch.setattr("pixelrl.report.page.write_figures", lambda *_: {})
