"""Open files that others wrote, which may be anything."""

import os
import stat

from otel_pi import limits


def open_regular(path: str, flags: int = os.O_RDONLY) -> int:
    """Open a file for reading. A pipe or a device, which could block for ever, is refused."""
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(0, "Not a regular file", path)
    return descriptor


def read_small(path: str, limit: int = limits.SIDE_FILE_BYTES) -> bytes:
    with open(path, "rb", opener=open_regular) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise OSError(0, f"Larger than {limit // limits.MIB} MiB", path)
        return file.read()


def text_of(path: str) -> str:
    """Empty for a file that cannot be read."""
    try:
        return read_small(path).decode(errors="replace")
    except (OSError, ValueError):
        return ""
