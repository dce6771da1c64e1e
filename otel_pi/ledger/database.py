"""Open the ledger, and run transactions on it."""

import logging
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, Self

from otel_pi import clock, limits
from otel_pi.errors import UserError

log = logging.getLogger(__name__)

FILE_NAME = "ledger.sqlite3"
BACKUP_NAME = "backup.sqlite3"
FORMAT = 1
# The first whose upserts need not name their conflict.
OLDEST_SQLITE = (3, 35)
APPLICATION_ID = int.from_bytes(b"otpi")
WAIT_SECONDS = 30.0
# How long the log may grow. Each checkpoint waits for the disk twice.
LOG_BYTES = 16 * limits.MIB

_CAUSES = {
    "SQLITE_FULL": "cannot be written: the disk is full",
    "SQLITE_IOERR": "cannot be read or written; the disk may be full or failing",
    "SQLITE_READONLY": "is read-only",
    "SQLITE_CANTOPEN": "cannot be opened; check the permissions of it and its folder",
    "SQLITE_BUSY": "is locked by another process",
    "SQLITE_LOCKED": "is locked by another process",
    "SQLITE_PROTOCOL": "is locked by another process",
}
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class LedgerError(UserError):
    """The ledger cannot be used. Nothing in it was changed."""


class LedgerUnavailableError(LedgerError):
    """The cause may pass by itself."""


def backup_path(ledger_path: str) -> str:
    return os.path.join(os.path.dirname(ledger_path), BACKUP_NAME)


def _set_backup_aside(ledger_path: str) -> None:
    """A new ledger's backups must not overwrite the last one of a ledger that was lost."""
    backup = backup_path(ledger_path)
    kept = f"{backup}.{clock.local(clock.now()):%Y%m%d-%H%M%S}"
    with suppress(FileNotFoundError):
        os.rename(backup, kept)
        log.warning("starting a new ledger; the last one's backup is now %s", kept)


class Ledger:
    """One connection. Any thread may use it, one at a time."""

    def __init__(self, path: str, wait_seconds: float = WAIT_SECONDS) -> None:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise LedgerError(f"this Python has SQLite {sqlite3.sqlite_version}; 3.35 is needed")
        self.path = path
        # SQLite keeps its -wal and -shm files beside this one.
        self.real_path = os.path.realpath(path)
        # Emptied whenever the ledger may have changed behind this connection's back.
        self.caches: dict[str, Any] = {}
        self._data_version = -1
        try:
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            if not os.path.exists(path):
                _set_backup_aside(path)
                # Closing a descriptor drops the process's locks on the file, so only ever here.
                os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        except OSError as error:
            raise LedgerError(f"cannot make the ledger {path}: {error.strerror}") from None
        # SQLite would open it all the same, and leave read-only side files that outlast the fault.
        if not os.access(path, os.W_OK):
            raise LedgerUnavailableError(f"the ledger {path} {_CAUSES['SQLITE_READONLY']}")
        if os.path.exists(backup_path(path)) and os.path.getsize(path) == 0:
            raise self.damaged("it is empty")
        with self._explained():
            self._connection = sqlite3.connect(
                path, timeout=wait_seconds, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare(wait_seconds)
            except BaseException:
                self._connection.close()
                raise

    @classmethod
    def in_folder(cls, folder: str) -> Self:
        return cls(os.path.join(folder, FILE_NAME))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def checkpoint(self) -> None:
        """Move the log into the main file, which closing does only for the last connection."""
        # Connecting would make an empty file in the place of one that was moved away.
        if not os.path.exists(self.path):
            return
        # Before 3.51.3, a commit during a checkpoint can corrupt the file, so writers are held off.
        with self._explained(), closing(sqlite3.connect(self.path, timeout=0)) as holder:
            try:
                holder.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                # Whoever is writing will see to it.
                if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    return
                raise
            self.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _prepare(self, wait_seconds: float) -> None:
        with self.reading():
            empty = self._check_format()
        self._use_write_ahead_log(wait_seconds)
        # A power cut may lose the last commits, but offsets go with them, so they are read again.
        self.execute("PRAGMA synchronous = NORMAL")
        self.execute("PRAGMA temp_store = MEMORY")
        self.execute("PRAGMA cache_size = -8000")
        # What `forget` removes is overwritten, where that costs no extra writes.
        self.execute("PRAGMA secure_delete = FAST")
        self.execute("PRAGMA wal_autocheckpoint = 0")
        self.execute(f"PRAGMA journal_size_limit = {LOG_BYTES // 4}")
        if empty:
            with self.writing():
                if self._check_format():
                    self._create()
            self.checkpoint()

    def _check_format(self) -> bool:
        """Refuse a file that is not ours to change, and say whether it is empty."""
        application, version = self.one("PRAGMA application_id"), self.one("PRAGMA user_version")
        if application == 0 and not self.one("SELECT count(*) FROM sqlite_master"):
            return True
        if application != APPLICATION_ID:
            raise LedgerError(f"{self.path} is not an otel-pi ledger; it was left untouched")
        if version > FORMAT:
            raise LedgerError(
                f"the ledger {self.path} has format {version}, from a newer otel-pi; "
                f"this one reads format {FORMAT} and left it untouched"
            )
        return False

    def _use_write_ahead_log(self, wait_seconds: float) -> None:
        # SQLite does not apply its busy timeout when two processes change the mode at once.
        deadline = time.monotonic() + wait_seconds
        while True:
            try:
                self.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _create(self) -> None:
        from platform import node

        with open(os.path.join(os.path.dirname(__file__), "schema.sql"), encoding="utf-8") as file:
            # `executescript` would commit the open transaction.
            for statement in file.read().split(";\n"):
                self.execute(statement)
        self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        self.execute(f"PRAGMA user_version = {FORMAT}")
        self.set("host", node())
        self.set("instance", os.urandom(16).hex())
        self.set("counting_since", clock.now())

    @contextmanager
    def reading(self) -> Iterator[None]:
        """See one state of the ledger, whatever others commit meanwhile."""
        with self._transaction("BEGIN"):
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._transaction("BEGIN IMMEDIATE"):
            yield
        if not self._connection.in_transaction:
            # The commit stands whether or not this works.
            with suppress(OSError, LedgerError):
                if os.path.getsize(self.real_path + "-wal") > LOG_BYTES:
                    self.checkpoint()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        if self._connection.in_transaction:
            yield
            return
        with self._explained():
            self.execute(begin)
            try:
                version = self.one("PRAGMA data_version")
                if version != self._data_version:
                    self._data_version = version
                    self.caches.clear()
                yield
                self.execute("COMMIT")
            except BaseException:
                self.caches.clear()
                self._connection.rollback()
                raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            if code in _DAMAGE:
                raise self.damaged(str(error)) from None
            if code in _CAUSES:
                raise LedgerUnavailableError(f"the ledger {self.path} {_CAUSES[code]}") from None
            raise

    def damaged(self, detail: str) -> LedgerError:
        backup = backup_path(self.path)
        then = f"copy {backup} in its place" if os.path.exists(backup) else "start again"
        return LedgerError(
            f"the ledger {self.path} is damaged ({detail}) and was left untouched; stop otel-pi,"
            f" move it away with its -wal and -shm files, and {then}"
        )

    def check(self) -> None:
        with self.reading():
            if (verdict := self.one("PRAGMA quick_check(1)")) != "ok":
                raise self.damaged(verdict.splitlines()[-1])

    def copy_to(self, path: str) -> None:
        with self._explained():
            self.execute("VACUUM INTO ?", (path,))

    def version(self) -> tuple[int, int]:
        """Differs after any commit, by this connection or another."""
        with self.reading():
            return self._data_version, self._connection.total_changes

    def execute(
        self, sql: str, parameters: Sequence[object] | dict[str, Any] = ()
    ) -> sqlite3.Cursor:
        return self._connection.execute(sql, parameters)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(sql, rows)

    def one(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(sql, parameters).fetchone()
        return row[0] if row else None

    def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.execute(sql, parameters)]

    def get(self, name: str, default: Any = None) -> Any:
        with self.reading():
            value = self.one("SELECT value FROM meta WHERE name = ?", name)
        return default if value is None else value

    def set(self, name: str, value: object) -> None:
        with self.writing():
            self.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (name, value))
