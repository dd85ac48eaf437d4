"""Keeps the C library from giving each example's memory back to the system."""

import ctypes
import platform

# mallopt(3)'s M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD, in MiB.
_SETTINGS = {-1: 128, -2: 64, -3: 32}


def keep_freed_memory() -> None:
    """Otherwise a third of the pipeline's time goes into faulting the same pages in again."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, mebibytes in _SETTINGS.items():
            ctypes.CDLL(None).mallopt(parameter, mebibytes << 20)
