"""Open the ledger of a state folder, making or upgrading it first where that is needed."""

import logging
import os
from contextlib import suppress

from otel_pi import clock
from otel_pi.ledger import rollups
from otel_pi.ledger.backup import renewed_backups
from otel_pi.ledger.database import (
    APPLICATION_ID,
    FILE_NAME,
    FORMAT,
    SIDE_FILES,
    WAIT_SECONDS,
    Ledger,
    LedgerError,
    insert_into,
)
from otel_pi.ledger.locks import in_turn
from otel_pi.progress import Progress, no_progress

log = logging.getLogger(__name__)


def open_ledger(
    folder: str, wait_seconds: float = WAIT_SECONDS, progress: Progress = no_progress
) -> Ledger:
    """`progress` is that of an upgrade."""
    path = os.path.join(folder, FILE_NAME)
    try:
        if not os.path.exists(path):
            _make_file(path)
    except OSError as error:
        raise LedgerError(f"cannot make the ledger {path}: {error.strerror}") from None
    ledger = Ledger(path, wait_seconds)
    try:
        if (found := ledger.format()) == 0:
            _create_tables(ledger)
        elif found < FORMAT:
            from otel_pi.ledger.migrations import upgrade

            upgrade(ledger, progress)
    except BaseException:
        ledger.close()
        raise
    return ledger


def ledger_in_memory() -> Ledger:
    ledger = Ledger("")
    _create_tables(ledger)
    return ledger


def _make_file(path: str) -> None:
    folder = os.path.dirname(path)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    side_files = [path + ending for ending in SIDE_FILES]
    if renewed_backups(folder) or any(map(os.path.exists, side_files)):
        with in_turn("opening", folder):
            if not os.path.exists(path):
                _clear_remains(folder, side_files)
                _touch(path)
    else:
        _touch(path)


def _touch(path: str) -> None:
    # Closing a descriptor drops the process's locks on the file, so only a new one is opened.
    with suppress(FileExistsError):
        os.close(os.open(os.path.realpath(path), os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600))


def _clear_remains(folder: str, side_files: list[str]) -> None:
    """A ledger was lost. The new one must neither replay its log nor overwrite its backups."""
    for path in side_files:
        with suppress(FileNotFoundError):
            os.remove(path)
    for backup in renewed_backups(folder):
        kept = f"{backup}.{clock.local(clock.now()):%Y%m%d-%H%M%S}"
        os.rename(backup, kept)
        log.warning("starting a new ledger; the last one's backup is now %s", kept)


def _create_tables(ledger: Ledger) -> None:
    from platform import node

    with ledger.writing():
        # Another process may have been quicker.
        if ledger.format():
            return
        with open(os.path.join(os.path.dirname(__file__), "schema.sql"), encoding="utf-8") as file:
            ledger.execute_script(file.read())
        rollups.create_tables(ledger)
        ledger.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        ledger.execute(f"PRAGMA user_version = {FORMAT}")
        ledger.execute(
            insert_into("meta", ("host", "instance", "counting_since")),
            (node(), os.urandom(16).hex(), clock.now()),
        )
    ledger.checkpoint()
