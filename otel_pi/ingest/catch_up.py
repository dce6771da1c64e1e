"""Bring the ledger up to date with the files."""

import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence

from otel_pi import clock, limits
from otel_pi.accounting.delegation.dispatch import side_reports
from otel_pi.accounting.facts import identity
from otel_pi.ingest import discover
from otel_pi.ingest.read import Job, Reading, decode_cursor
from otel_pi.ingest.workers import read_all, weight
from otel_pi.ledger import files, rates, relink, reports, sessions
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.packing import make_parcel
from otel_pi.ledger.reports import Lead
from otel_pi.ledger.settle import UnreadChildrenError, settle
from otel_pi.ledger.store import store
from otel_pi.pricing.book import PriceBook
from otel_pi.sessions.blocks import read_small
from otel_pi.sessions.roots import Root
from otel_pi.sessions.scan import SUFFIX, Found, Scan
from otel_pi.settings import Settings
from otel_pi.text import well_formed

log = logging.getLogger(__name__)

LOGGED_FLAWS_PER_READ = 20
# Between full scans, only what was named this recently is looked for.
RECENT_LEADS = clock.DAY
PARTLY_READ = 0
# The detail pass reads all of a catch-up this small, and of a larger one only what is recent.
SMALL_BYTES = 8 * limits.MIB
RECENT_BYTES = 4 * limits.MIB
RECENTLY_WRITTEN = 30 * clock.MINUTE

# Told how much work is done, and how much there is in all.
Progress = Callable[[int, int], None]


class Ingest:
    """Reads into one ledger. Others may do so at the same time: what is read twice counts once."""

    def __init__(self, ledger: Ledger, settings: Settings, only: Sequence[Root] = ()) -> None:
        self.ledger = ledger
        self.roots: list[Root] = []
        self.files: dict[str, Found] = {}
        self.unreadable: dict[str, str] = {}
        self._only = list(only)
        self._learned_of_more = False
        self._failed: set[str] = set()
        with ledger.reading():
            self._stamps = files.stamps(ledger)
        self.use(settings)

    def use(self, settings: Settings) -> None:
        self.settings = settings
        self.prices = PriceBook(settings, [os.path.dirname(root.path) for root in self._only])
        self._price_edition = 0
        self._card_for = rates.lookup(self.ledger, self.prices.card)
        # Other globs may let a file in that was kept out, so they make every file look changed.
        self._salt = identity(*map(well_formed, settings.exclude)) if settings.exclude else 0

    def changed(self, paths: Collection[str]) -> set[str]:
        """Those of these known files that have been written since they were read."""
        scan = Scan()
        for path in paths:
            scan.add(path, "", depth=0, is_real=True)
        return {p for p, found in scan.files.items() if self._is_changed(p, found)}

    def _is_changed(self, path: str, found: Found) -> bool:
        return self._stamps.get(path) != found.stamp ^ self._salt and path not in self._failed

    def places_searched(self) -> str:
        return ", ".join(root.path for root in self.roots if root.reason != discover.SPOOL_REASON)

    def catch_up(
        self, hints: Collection[str] | None = None, progress: Progress | None = None
    ) -> None:
        """Read all that is new, or only what is new at the hinted paths."""
        for jobs in self.rounds(hints):
            self.run(jobs, progress)

    def run(self, jobs: Sequence[Job], progress: Progress | None = None) -> None:
        done, work = 0, sum(map(weight, jobs))
        for batch, readings in read_all(jobs):
            self.commit(batch, readings)
            done += sum(map(weight, batch))
            if progress:
                progress(done, work)

    def rounds(self, hints: Collection[str] | None = None) -> Iterator[list[Job]]:
        """Lists of jobs, each to be read and committed before the next, which it may lead to."""
        scanned_at = clock.now() if hints is None else 0
        yield from self._rounds_of_one_scan(hints)
        try:
            settle(self.ledger, self._card_for, scanned_at)
        except UnreadChildrenError:
            # A report has no calls to show, and once streamed it cannot give way to those that do.
            yield from self._rounds_of_one_scan(None)
            settle(self.ledger, self._card_for)

    def _rounds_of_one_scan(self, hints: Collection[str] | None) -> Iterator[list[Job]]:
        scan, full = Scan(), hints is None
        leads_since = 0 if full else clock.now() - RECENT_LEADS
        side_files: list[tuple[Lead, str]] = []
        self._failed.clear()
        if full:
            self._reprice()
        for path in hints or ():
            self._add_hint(scan, path)
        look_further = full
        while True:
            if look_further:
                known = set() if full else set(self.roots)
                self.roots = self._only or discover.roots_of(self.ledger, self.settings)
                for root in self.roots:
                    if root not in known:
                        scan.add(root.path, root.agent)
                side_files = discover.widen(
                    scan, self.ledger, self.settings, self.roots, leads_since
                )
            self._learned_of_more = False
            if not (jobs := self._plan(scan)):
                break
            yield jobs
            look_further = self._learned_of_more
        for lead, path in side_files:
            self._read_side_file(scan, lead, path)
        self._remember(scan, full)

    def _add_hint(self, scan: Scan, path: str) -> None:
        if known := self.files.get(path):
            scan.add(path, known.agent, is_real=True)
        elif path.endswith(SUFFIX) or os.path.isdir(path):
            for root in self.roots:
                if (path + os.sep).startswith(os.path.join(root.path, "")):
                    scan.add(path, root.agent)

    def _plan(self, scan: Scan) -> list[Job]:
        changed = [path for path, found in scan.files.items() if self._is_changed(path, found)]
        # A session can name any path, and closing one of the ledger's files would drop its locks.
        changed = [path for path in changed if not path.startswith(self.ledger.real_path)]
        # Pi's file names start with their time, so this reads most originals before their copies.
        changed.sort(key=lambda path: os.path.basename(path).removesuffix(SUFFIX))
        with self.ledger.reading():
            jobs = [job for path in changed if (job := self._job(scan, path))]
        self._choose_detail(jobs)
        return jobs

    def _choose_detail(self, jobs: Sequence[Job]) -> None:
        if sum(job.unread for job in jobs) <= SMALL_BYTES:
            for job in jobs:
                job.detailed = True
            return
        # A history that was just copied here is all recent, hence the budget.
        since, budget = clock.now() - RECENTLY_WRITTEN, RECENT_BYTES
        recent = [job for job in jobs if job.found.modified >= since]
        for job in sorted(recent, key=lambda job: -job.found.modified):
            if job.unread < job.found.size and self._stamps[job.path] != PARTLY_READ:
                job.detailed = True
            elif job.unread <= budget:
                job.detailed, budget = True, budget - job.unread

    def _job(self, scan: Scan, path: str) -> Job | None:
        found, known = scan.files[path], files.known(self.ledger, path)
        if known is None:
            return Job(path, found, None, self.settings.exclude, found.size)
        # Another process may have read further since the scan, which would look like truncation.
        del scan.files[path]
        scan.add(path, found.agent, depth=0, is_real=True)
        if path not in scan.files:
            return None
        found = scan.files[path]
        self._stamps[path] = known.stamp
        if known.stamp == found.stamp ^ self._salt:
            return None
        grown = found.size - (decode_cursor(known.cursor).position.offset if known.cursor else 0)
        return Job(
            path, found, known.cursor, self.settings.exclude, grown if grown > 0 else found.size
        )

    def commit(self, jobs: Sequence[Job], readings: Sequence[Reading]) -> None:
        """Store facts together with the offsets that they were read up to."""
        ledger, stamps, flaws, moved = self.ledger, {}, [], []
        with ledger.writing():
            for job, reading in zip(jobs, readings, strict=True):
                path, found = job.path, job.found
                if reading.error:
                    self._failed.add(path)
                    self._note_unreadable(path, reading.error)
                    continue
                if reading.session:
                    session: int | None = sessions.describe(ledger, reading.session)
                else:
                    session = files.session_at(ledger, path)
                if session and reading.parcel:
                    store(ledger, session, reading.parcel, found.modified, self._card_for)
                    self._learned_of_more |= bool(reading.parcel.reports)
                stamps[path] = found.stamp ^ self._salt if reading.finished else PARTLY_READ
                moved += files.save(ledger, path, session, stamps[path], reading.cursor)
                if reading.flaws:
                    flaws.append((path, files.note_flaws(ledger, path, reading.flaws)))
            relink.request(ledger, moved)
        self._learned_of_more |= bool(moved)
        self._stamps |= stamps
        for path, new in flaws:
            for flaw in new[:LOGGED_FLAWS_PER_READ]:
                log.warning("%s, byte %d: %s", path, flaw.offset, flaw.detail)
            if len(new) > LOGGED_FLAWS_PER_READ:
                log.warning("%s: %d more bad lines", path, len(new) - LOGGED_FLAWS_PER_READ)

    def _read_side_file(self, scan: Scan, lead: Lead, path: str) -> None:
        side = Scan()
        side.add(path, lead.agent, depth=0)
        scan.unreadable |= side.unreadable
        for real, found in side.files.items():
            if self._stamps.get(real) == found.stamp:
                continue
            try:
                data = read_small(real)
            except OSError as error:
                scan.unreadable[real] = error.strerror or str(error)
                continue
            with self.ledger.writing():
                claim = reports.get(self.ledger, lead.key)
                if facts := claim and side_reports(claim, real, data):
                    parcel = make_parcel(facts)
                    store(self.ledger, lead.session, parcel, found.modified, self._card_for)
                files.save(self.ledger, real, None, found.stamp, None)
            self._stamps[real] = found.stamp

    def _reprice(self) -> None:
        edition = self.prices.refresh()
        # Only a change that this process sees counts, lest two with different views take turns.
        if edition != self._price_edition and edition != self.ledger.get("price_edition"):
            with self.ledger.writing():
                rates.reprice(self.ledger, self.prices.card)
                self.ledger.set("price_edition", edition)
        self._price_edition = edition

    def _remember(self, scan: Scan, full: bool) -> None:
        for path, cause in scan.unreadable.items():
            self._note_unreadable(path, cause)
        if full:
            vanished = [root.path for root in self.roots if self._has_vanished(root)]
            for path in vanished:
                self._report_unreadable(path, "it has vanished")
            self.files = scan.files
            current = {*self._failed, *scan.unreadable, *vanished}
            self.unreadable = {p: cause for p, cause in self.unreadable.items() if p in current}
        else:
            self.files |= scan.files

    def _has_vanished(self, root: Root) -> bool:
        """A root that is yet to be made is no fault; one that held sessions a moment ago is."""
        if os.path.lexists(root.path) or root.reason == discover.SPOOL_REASON:
            return False
        inside = os.path.join(root.path, "")
        return root.path in self.unreadable or any(p.startswith(inside) for p in self.files)

    def _note_unreadable(self, path: str, cause: str) -> None:
        """A session from another machine may name a path in a home that is closed to us."""
        if os.path.lexists(os.path.dirname(path)) or any(root.path == path for root in self.roots):
            self._report_unreadable(path, cause)

    def _report_unreadable(self, path: str, cause: str) -> None:
        if path not in self.unreadable:
            log.error("cannot read %s: %s", path, cause)
            self.unreadable[path] = cause
