"""Prints a job's resident memory after each evaluation. Linux only.

python benchmarks/resident_memory.py FLAGS OF TRAIN
"""

import re
import subprocess
import sys
from pathlib import Path


def main(*flags: str) -> None:
    command = [sys.executable, "-u", "trainer/train.py", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        for line in process.stdout:
            if evaluated := re.match(r"Step (\d+), \d+ images", line):
                status = Path(f"/proc/{process.pid}/status").read_text()
                kilobytes = int(status.partition("VmRSS:")[2].split()[0])
                print(f"Step {evaluated[1]}: {kilobytes / 1e3:.0f} MB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
