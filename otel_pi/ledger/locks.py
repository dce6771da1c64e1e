"""Only one process may export each stream of a ledger."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from otel_pi.errors import UserError


@contextmanager
def sole(command: str, ledger_path: str) -> Iterator[None]:
    """The system drops the lock when its holder dies, so none is ever stale."""
    lock = FileLock(os.path.join(os.path.dirname(ledger_path), f"{command}.lock"), mode=0o600)
    try:
        os.makedirs(os.path.dirname(ledger_path), mode=0o700, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"another `otel-pi {command}` is already running on {ledger_path}"
        ) from None
    except OSError as error:
        raise UserError(f"cannot lock {lock.lock_file}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
