"""Keep a recent copy of the ledger, which may hold the only record of deleted sessions."""

import logging
import os
import time
from contextlib import suppress

from otel_pi.ledger.database import Ledger, LedgerError, backup_path

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 6 * 3600
RETRY_SECONDS = 600

_failed_at: dict[str, float] = {}


def age_seconds(ledger: Ledger) -> float | None:
    try:
        return abs(time.time() - os.stat(backup_path(ledger.path)).st_mtime)
    except FileNotFoundError:
        return None


def back_up_if_due(ledger: Ledger) -> None:
    """A failure is logged and not raised: totals can be right without a backup."""
    with ledger.reading():
        has_history = ledger.one("SELECT 1 FROM sessions")
    age = age_seconds(ledger)
    may_retry = time.monotonic() - _failed_at.get(ledger.path, -RETRY_SECONDS) >= RETRY_SECONDS
    if has_history and may_retry and (age is None or age > INTERVAL_SECONDS):
        try:
            back_up(ledger)
        except LedgerError as error:
            log.warning("no backup was made: %s", error)
            _failed_at[ledger.path] = time.monotonic()


def back_up(ledger: Ledger) -> None:
    """Copying reads every table, so a damaged ledger fails before it replaces a good copy."""
    from tempfile import mkstemp

    target = backup_path(ledger.path)
    folder, name = os.path.split(target)
    try:
        _remove_abandoned(folder, name)
        descriptor, partial = mkstemp(".partial", name, folder)
        try:
            ledger.copy_to(partial)
            os.fsync(descriptor)
        except BaseException:
            os.close(descriptor)
            os.unlink(partial)
            raise
        os.close(descriptor)
        os.replace(partial, target)
    except OSError as error:
        raise LedgerError(f"cannot write {target}: {error.strerror}") from None


def _remove_abandoned(folder: str, name: str) -> None:
    """A process that was killed while copying leaves its part behind."""
    for entry in os.scandir(folder):
        if entry.name.startswith(name) and ".partial" in entry.name:
            with suppress(FileNotFoundError):
                if time.time() - entry.stat().st_mtime > 600:
                    os.unlink(entry.path)
