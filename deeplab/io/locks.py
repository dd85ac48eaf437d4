"""A lock that the operating system lets go of when its holder dies."""

import contextlib
import errno
import fcntl
from collections.abc import Iterator

from deeplab.io.files import attempt

# What Lustre, NFS and FUSE answer where they are mounted without locks.
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)


class HeldError(Exception):
    """Another process has the lock."""


@contextlib.contextmanager
def file_lock(path: str, *, wait: bool) -> Iterator[bool]:
    """Gives False where the file system has no locks. The caller must then do without."""
    with attempt(path, "written", lambda: open(path, "ab")) as file:

        def lock() -> bool:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise HeldError from None
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    raise
                return False
            return True

        yield attempt(path, "locked", lock)
