import pytest


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty working folder, with a cache of its own."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("DEEPLAB_CACHE", str(tmp_path / "cache"))
