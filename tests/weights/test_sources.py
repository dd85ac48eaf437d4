"""Sources, against a server of our own on the loopback address."""

import hashlib
import io
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from deeplab.errors import WeightsError
from deeplab.io import archives
from deeplab.weights import sources
from deeplab.weights.sources import open_weights
from tests.support.reference import RECORDED, ROOT

VALUES = np.random.default_rng(0).normal(size=5000).astype("f4")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with model/ckpt-5, and an empty cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEEPLAB_CACHE", str(tmp_path / "cache"))
    tf.train.Checkpoint(w=tf.Variable(VALUES)).write("model/ckpt-5")
    for kind in ("gztar", "tar", "zip"):
        shutil.make_archive("weights", kind, base_dir="model")
    shutil.copy("weights.tar.gz", "weights.TGZ")


def assert_opens(source):
    np.testing.assert_array_equal(open_weights(source).read("w"), VALUES)


def cached_entries():
    return [path.name for path in Path("cache").iterdir() if path.name != ".locks"]


@pytest.mark.parametrize(
    "source",
    [
        *(
            "model",
            "model/",
            "model/ckpt-5",
            "model/ckpt-5.index",
            "model/ckpt-5.data-00000-of-00001",
        ),
        *("weights.tar.gz", "weights.TGZ", "weights.tar", "weights.zip"),
    ],
)
def test_every_way_to_name_a_checkpoint_on_disk(source):
    assert_opens(source)


def test_files_on_another_file_system(tmp_path):
    remote = f"ram://{tmp_path.name}"
    tf.train.Checkpoint(w=tf.Variable(VALUES)).write(f"{remote}/run/ckpt-5")
    tf.io.gfile.copy("weights.zip", f"{remote}/weights.zip")
    tf.io.gfile.copy(RECORDED / "pytorch/zip.pth", f"{remote}/weights.pth")
    assert_opens(f"{remote}/run")
    assert_opens(f"{remote}/weights.zip")
    assert open_weights(f"{remote}/weights.pth").read("count") == 7


@pytest.mark.parametrize(
    "name", ["weights.tar.gz", "weights.zip?signature=1", "model/ckpt-5.index"]
)
def test_a_download_works_offline_afterwards(server, name):
    assert_opens(f"{server.url}/{name}")
    server.shutdown()
    server.server_close()
    assert_opens(f"{server.url}/{name}")


def test_a_published_name_stands_for_its_archive(server, monkeypatch):
    name = "kmax_resnet50_coco_train"
    shutil.copy("weights.tar.gz", f"{name}.tar.gz")
    monkeypatch.setattr(sources, "PUBLISHED_URL", server.url + "/{}.tar.gz")
    assert_opens(name)
    with pytest.raises(WeightsError, match=f"Did you mean '{name}'"):
        open_weights("kmax_resnet50_coco")


@pytest.mark.slow
def test_four_processes_cause_one_download(server):
    # Each waits until all have imported, so that they really do ask together.
    script = (
        "import sys; from deeplab.weights.sources import open_weights; print(flush=True); input();"
        "assert open_weights(sys.argv[1]).shapes == {'w': (5000,)}"
    )
    server.delay, pipes = 1, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", script, f"{server.url}/weights.tar.gz"]
    workers = [subprocess.Popen(command, cwd=ROOT, **pipes) for _ in range(4)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.write(b"\n")
        worker.stdin.flush()
    for worker in workers:
        worker.communicate(timeout=60)
    assert [worker.returncode for worker in workers] == [0] * 4
    assert server.requests == ["/weights.tar.gz"]


@pytest.mark.parametrize(
    ("fault", "checked", "message"),
    [
        ("cut", False, "connection was cut"),
        ("cut unannounced", False, "not a whole archive"),
        ("404", False, "404 Not Found"),
        ("page", False, "web page"),
        ("other", True, "its SHA-256 is"),
    ],
)
def test_a_bad_download_leaves_nothing_and_the_next_succeeds(server, fault, checked, message):
    digest = hashlib.sha256(Path("weights.tar.gz").read_bytes()).hexdigest()
    url = f"{server.url}/weights.tar.gz?key=secret" + f"#sha256={digest}" * checked
    server.fault = fault
    with pytest.raises(WeightsError, match=rf"weights\.tar\.gz: .*{message}") as caught:
        open_weights(url)
    assert "secret" not in str(caught.value)
    assert cached_entries() == []
    assert_opens(url)


def test_a_plain_file_that_was_cut_unannounced_is_not_kept(server):
    shutil.copy(RECORDED / "pytorch/legacy.pth", "a.pth")
    server.fault = "cut unannounced"
    with pytest.raises(WeightsError, match="not a whole PyTorch"):
        open_weights(f"{server.url}/a.pth")
    assert cached_entries() == []


def test_a_hash_is_checked_on_disk_too():
    with pytest.raises(WeightsError, match=r"weights\.zip: its SHA-256 is"):
        open_weights("weights.zip#sha256=" + "0" * 64)
    with pytest.raises(WeightsError, match="needs a single file"):
        open_weights("model#sha256=" + "0" * 64)


@pytest.mark.parametrize(
    "name", ["../../../escaped", "a/../../../../escaped", "..\\escaped", "ABSOLUTE"]
)
def test_members_that_point_outside_are_refused_by_name(tmp_path, name):
    name = name.replace("ABSOLUTE", str(tmp_path / "escaped"))
    with tarfile.open("bad.tar", "w") as tar, zipfile.ZipFile("bad.zip", "w") as files:
        tar.addfile(tarfile.TarInfo(name), io.BytesIO())
        files.writestr(name, b"")
    for archive in ("bad.tar", "bad.zip"):
        with pytest.raises(WeightsError, match="points outside") as caught:
            open_weights(archive)
        assert repr(name) in str(caught.value)
    assert not list(tmp_path.rglob("escaped"))


def test_links_and_oversized_archives_are_refused(monkeypatch):
    link = tarfile.TarInfo("way_out")
    link.type, link.linkname = tarfile.SYMTYPE, ".."
    with tarfile.open("link.tar", "w") as tar:
        tar.addfile(link)
    with pytest.raises(WeightsError, match="'way_out' is a link"):
        open_weights("link.tar")
    monkeypatch.setattr(archives, "MOST_BYTES", 1000)
    with pytest.raises(WeightsError, match="holds more than"):
        open_weights("weights.zip")
    assert cached_entries() == []


def test_a_folder_of_several_models_is_ambiguous():
    for name in ("a", "b"):
        shutil.copytree("model", f"both/{name}")
    with pytest.raises(WeightsError, match=r"holds a, b\. Name the one"):
        open_weights("both")
