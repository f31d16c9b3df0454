import pytest


@pytest.fixture
def _no_pictures(monkeypatch):
    """They take most of a page's time."""
    monkeypatch.setattr("uplift_frames._report.pictures.of_rankings", lambda *_, **__: [])
