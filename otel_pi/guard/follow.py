"""Keep the ledger current enough for a verdict, without scanning the whole history for each."""

import os
from contextlib import suppress

from otel_pi import clock
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ledger import files, sessions
from otel_pi.sessions.roots import DEFAULT_AGENT

# Sessions active this recently are checked before every verdict, and so are new files.
RECENT = 30 * clock.MINUTE
# The rest, such as an old session resumed without the extension, are found this much later.
RESCAN = 15 * clock.SECOND
# After a pause this long, a verdict waits for that scan.
PAUSE = 2 * clock.MINUTE


class Follower:
    def __init__(self, ingest: Ingest) -> None:
        self.ingest = ingest
        self.must_rescan = True
        self._scanned_at = 0
        self._folders: dict[str, int | None] = {}
        self._sought: set[str] = set()

    @property
    def is_stale(self) -> bool:
        return abs(clock.now() - self._scanned_at) > RESCAN

    def rescan(self) -> None:
        # Before the scan, so that a file made during it shows as a change.
        self._changed_folders()
        self.ingest.catch_up()
        self._scanned_at, self.must_rescan = clock.now(), False

    def catch_up(self, own: str | None) -> None:
        """`own` is the real path of the asking session's file, wherever that lies."""
        ingest, ledger = self.ingest, self.ingest.ledger
        now = clock.now()
        if self.must_rescan or now - self._scanned_at > PAUSE:
            self.rescan()
        with ledger.reading():
            active = sessions.active(ledger, now - RECENT, now + clock.DAY)
            paths = {path for s in active for path in files.paths_of(ledger, s.number)}
        paths.update([own] if own else [])
        # Children's files lie in a folder named after their parent's.
        stems = {path.removesuffix(".jsonl") for path in paths}
        ingest.catch_up(paths | stems | self._changed_folders())
        unread = (path for path in paths - self._sought if path not in ingest.files)
        if outside := set(filter(os.path.exists, unread)):
            if own and own in outside:
                with ledger.writing():
                    files.adopt(ledger, own, DEFAULT_AGENT)
            self.rescan()
            self._sought |= outside

    def _changed_folders(self) -> set[str]:
        """The roots, and the folders directly in them, that have gained or lost a file."""
        changed: set[str] = set()
        roots = {root.path for root in self.ingest.roots}
        queue = list(roots | self._folders.keys())
        for folder in queue:
            stamp = None
            with suppress(OSError):
                stamp = os.stat(folder).st_mtime_ns
            if stamp == self._folders.get(folder):
                continue
            self._folders[folder] = stamp
            if folder not in roots:
                changed.add(folder)
                continue
            with suppress(OSError), os.scandir(folder) as listing:
                for entry in listing:
                    if not entry.is_dir():
                        changed.update([] if entry.path in self.ingest.files else [entry.path])
                    elif entry.path not in self._folders:
                        queue.append(entry.path)
        return changed
