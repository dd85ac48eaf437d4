"""Training jobs as processes of their own, which can be killed or joined into a cluster."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.support.cli import Result
from tests.support.reference import ROOT

TWO_CPUS = """
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
"""


class Process(subprocess.Popen):
    """`deeplab train` in the working folder. `prelude` is Python that runs first."""

    def __init__(self, flags, prelude="", **environment):
        script = f"import deeplab, sys, trainer.cli\n{prelude}\nsys.exit(trainer.cli.main())"
        self._logs = [Path(f"process-{id(self)}.{stream}") for stream in ("out", "err")]
        with self._logs[0].open("w") as out, self._logs[1].open("w") as err:
            super().__init__(
                [sys.executable, "-u", "-c", script, "train", *flags],
                stdout=out,
                stderr=err,
                env={**os.environ, "PYTHONPATH": f"{ROOT}:{ROOT}/tests/plugins", **environment},
            )

    def __exit__(self, *_):
        self.kill()
        self.wait()

    def result(self, timeout=600):
        return Result(self.wait(timeout), *(log.read_text() for log in self._logs))

    def run_until(self, condition, timeout=600):
        deadline = time.monotonic() + timeout
        while not condition():
            assert self.poll() is None, self.result()
            assert time.monotonic() < deadline
            time.sleep(0.002)


def train(flags, prelude=""):
    with Process(flags, prelude) as process:
        return process.result()


@contextlib.contextmanager
def cluster(*flags_of_each, preludes=None):
    """Workers on loopback."""
    with contextlib.ExitStack() as stack:
        holders = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in flags_of_each
        ]
        spec = {"worker": [f"127.0.0.1:{holder.getsockname()[1]}" for holder in holders]}
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                Process(
                    flags,
                    preludes[n] if preludes else "",
                    TF_CONFIG=json.dumps({"cluster": spec, "task": {"type": "worker", "index": n}}),
                    no_proxy="127.0.0.1",
                )
            )
            for n, flags in enumerate(flags_of_each)
        ]
