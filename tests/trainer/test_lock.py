import errno
import fcntl
import os
import socket

import pytest

from deeplab.errors import ConfigError
from deeplab.io import cache, files
from deeplab.runs import lock
from deeplab.runs.lock import RunLock


@pytest.fixture(params=["flock", "ram", errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, "node-local"])
def folder(request, tmp_path, monkeypatch):
    def flock(file, operation):
        if request.param != "node-local":
            raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(lock, "_SECONDS_BETWEEN_BEATS", 0.1)
    if request.param not in ("flock", "ram"):
        monkeypatch.setattr(fcntl, "flock", flock)
    return f"ram://{tmp_path.name}" if request.param == "ram" else str(tmp_path)


def test_a_living_trainer_is_told_from_one_that_died_on_another_node(folder, monkeypatch):
    with RunLock(folder):
        monkeypatch.setattr(socket, "gethostname", lambda: "node2")
        with pytest.raises(ConfigError, match="Another trainer"), RunLock(folder):
            pass
    files.write_bytes(f"{folder}/.heartbeat", b"node1 killed")
    with RunLock(folder):
        assert b"killed" not in files.read_bytes(f"{folder}/.heartbeat")
    assert not files.exists(f"{folder}/.heartbeat")


def test_after_a_death_on_the_same_machine_there_is_no_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(RunLock, "_require_dead", None)
    (tmp_path / ".heartbeat").write_text(f"{socket.gethostname()} killed")
    with RunLock(str(tmp_path)) as held:
        held.confirm()
        (tmp_path / ".heartbeat").write_text("node2 took it for dead")
        with pytest.raises(ConfigError, match="Another trainer"):
            held.confirm()
    assert (tmp_path / ".heartbeat").exists()


def test_the_cache_fills_with_or_without_locks(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPLAB_CACHE", str(tmp_path / "cache"))
    entry = cache.cached("a", "a", lambda draft: (draft / "file").write_text("content"))
    assert (entry / "file").read_text() == "content"
