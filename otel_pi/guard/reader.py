"""Keep the ledger current enough for a verdict, and backed up."""

import os
import threading
from contextlib import suppress

from otel_pi.guard import spool
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ingest.follow import Follower
from otel_pi.ledger import backup, files, sessions
from otel_pi.ledger.database import Ledger, LedgerError
from otel_pi.ledger.opening import open_ledger
from otel_pi.ledger.sessions import Session
from otel_pi.sessions.roots import DEFAULT_AGENT
from otel_pi.settings import Settings, state_folder

# Past this, a verdict goes by what the ledger holds, which is better than none.
LOCK_WAIT_SECONDS = 2.0
# A rescan is left until Pi is waiting for its model, unless it is this long overdue.
OVERDUE_SECONDS = 60.0


class GuardReader:
    def __init__(self, settings: Settings) -> None:
        self.ingest = Ingest(open_ledger(state_folder(), LOCK_WAIT_SECONDS), settings)
        self._follower = Follower(self.ingest)
        self._must_rescan = True
        self._adopted: set[str] = set()
        self._backing_up: threading.Thread | None = None

    def use(self, settings: Settings) -> None:
        self._must_rescan |= self._follower.use(settings)

    def catch_up(self, own: str | None, thoroughly: bool) -> None:
        """`own` is the real path of the asking session's file, wherever that lies."""
        ingest, follower = self.ingest, self._follower
        if thoroughly or self._must_rescan or follower.seconds_to_rescan < -OVERDUE_SECONDS:
            self._rescan()
        ingest.catch_up(follower.grown_files() | follower.places_of_new_files() | {own or ""})
        follower.caught_up(was_rescan=False)
        if own and own not in ingest.files and own not in self._adopted and os.path.exists(own):
            with ingest.ledger.writing():
                files.adopt(ingest.ledger, own, DEFAULT_AGENT)
            self._rescan()
            self._adopted.add(own)

    def session_at(self, path: str | None) -> Session | None:
        ledger = self.ingest.ledger
        with ledger.reading():
            number = path and files.session_at(ledger, path)
            return sessions.get(ledger, number) if number else None

    def tidy(self, pi_is_waiting: bool) -> None:
        """After an answer. The slow part is done only while Pi waits for its model anyway."""
        ledger = self.ingest.ledger
        with suppress(LedgerError):
            is_copying = self._backing_up is not None and self._backing_up.is_alive()
            if not is_copying and backup.is_due(ledger):
                self._backing_up = threading.Thread(target=_back_up, args=(ledger.path,))
                self._backing_up.start()
            if pi_is_waiting and self._follower.seconds_to_rescan <= 0:
                self._rescan()
                spool.prune(self.ingest.files)

    def _rescan(self) -> None:
        # Before the scan, so that a file made during it shows as a change.
        self._follower.places_of_new_files()
        self.ingest.catch_up()
        self._follower.caught_up(was_rescan=True)
        self._must_rescan = False


def _back_up(path: str) -> None:
    with suppress(LedgerError), Ledger(path) as ledger:
        backup.back_up_if_due(ledger)
