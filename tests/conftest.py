import gc
import importlib
import os
import threading
import time

import hypothesis
import pytest

os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # The expected values are a CPU's.
os.environ["TF_NUM_INTRAOP_THREADS"] = "1"  # Each core has a process of tests.
importlib.import_module("deeplab")  # It sets TensorFlow's environment, so it has to come first.

gc.set_threshold(100_000)  # Tracing makes millions of objects; the default scans them too often.

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI the reference data and the model hub are there, so a skip would hide a fault."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def release_graphs():
    """Graphs are held in cycles, and would pile up between the rare full collections."""
    start = time.monotonic()
    yield
    if time.monotonic() - start > 2:
        gc.collect()


@pytest.fixture
def deeplab(capsys, tmp_path, monkeypatch):
    """Runs a `deeplab` command in an empty folder, and returns its status and output."""
    from tests.support.cli import Result
    from trainer.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def server(monkeypatch):
    from tests.support.server import Server

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def tiny_dino(monkeypatch):
    """Makes `dinov2_small` three narrow blocks."""
    from deeplab.backbones import dino

    tiny = dino.VARIANTS["dinov2_small"]._replace(width=16, depth=3, heads=2)
    monkeypatch.setitem(dino.VARIANTS, "dinov2_small", tiny)
