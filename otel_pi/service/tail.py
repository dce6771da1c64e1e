"""Keep the ledger and its counters up to date, for as long as the sidecar runs."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

import aiofiles
from anyio import Event, move_on_after, to_thread

from otel_pi import clock, limits
from otel_pi.errors import UserError
from otel_pi.ingest.catch_up import Ingest, Progress
from otel_pi.ingest.read import Job, Reading, read_job
from otel_pi.ingest.workers import PARALLEL_BYTES, failed, weight
from otel_pi.ledger.backup import back_up_if_due
from otel_pi.pricing.book import download_path
from otel_pi.replace import stamp_of
from otel_pi.service.bulk import catch_up_apart
from otel_pi.service.health import READING, Health
from otel_pi.service.watch import Watcher
from otel_pi.sessions.blocks import open_regular
from otel_pi.settings import Settings, config_path
from otel_pi.telemetry.meter import FACTS_PER_COMMIT, Meter, unmetered
from otel_pi.telemetry.snapshot import Snapshots
from otel_pi.text import counted

log = logging.getLogger(__name__)

T = TypeVar("T")

TICK_SECONDS = 1.0
# Rescans are spaced out so that they take no more than this share of a core.
RESCAN_SHARE = 0.002
LONGEST_RESCAN_SECONDS = 60.0
# Files written this recently are checked at every tick, in case no events come.
RECENT = 10 * clock.MINUTE
MOST_RECENT_FILES = 100
# More than this would keep the event loop from answering scrapes.
LIVE_BYTES = limits.MIB // 2
FRESHEN_SECONDS = 0.2


async def in_thread(work: Callable[..., T], *arguments: object) -> T:
    """Stopping need not wait for the work: what it has not committed is done again."""
    return await to_thread.run_sync(work, *arguments, abandon_on_cancel=True)


async def read_live(job: Job) -> Reading:
    reader = read_job(job)
    try:
        async with aiofiles.open(job.path, "rb", buffering=0, opener=open_regular) as file:
            try:
                offset, size = next(reader)
                while True:
                    await file.seek(offset)
                    offset, size = reader.send(await file.read(size))
            except StopIteration as finished:
                reading: Reading = finished.value
                return reading
    except OSError as error:
        return failed(error)


class Tail:
    def __init__(
        self,
        ingest: Ingest,
        snapshots: Snapshots,
        health: Health,
        current_settings: Callable[[], Settings],
    ) -> None:
        self.watcher = Watcher()
        self.passed = Event()
        self._ingest = ingest
        self._snapshots = snapshots
        self._health = health
        self._current_settings = current_settings
        self._recent: dict[str, None] = {}
        self._begun = self._ended = 0
        self._stamps: object = None
        self._rescan_at = self._tick_at = 0.0

    async def until_ready(self, progress: Progress) -> None:
        while not self._health.ready:
            await self._pass(set(), progress)
            if not self._health.ready:
                self._rescan_at = 0.0
                await self.watcher.hints(TICK_SECONDS)
        if self._ingest.files:
            log.info("ready; following %s", counted(len(self._ingest.files), "file"))
        else:
            log.info("no session files yet in %s; waiting", self._ingest.places_searched())

    async def run(self) -> None:
        while True:
            wait = min(self._tick_at, self._rescan_at) - time.monotonic()
            await self._pass(await self.watcher.hints(wait))

    async def freshen(self) -> None:
        """Before a scrape, read what live sessions have just written, if that is quick."""
        with move_on_after(FRESHEN_SECONDS):
            is_working = READING not in self._health.problems
            if is_working and (
                changed := await in_thread(self._ingest.changed, list(self._recent))
            ):
                self.watcher.hint(changed)
                awaited = self._begun + 1
                while self._ended < awaited:
                    await self.passed.wait()

    def _note_recent(self, paths: set[str]) -> None:
        for path in paths & self._ingest.files.keys():
            self._recent.pop(path, None)
            self._recent[path] = None
        for path in list(self._recent)[:-MOST_RECENT_FILES]:
            del self._recent[path]

    async def _pass(self, hints: set[str], progress: Progress | None = None) -> None:
        now = time.monotonic()
        self._begun += 1
        if now >= self._tick_at:
            self._tick_at = now + TICK_SECONDS
            hints |= await in_thread(self._ingest.changed, list(self._recent))
            # A new setting or price list must not wait for a rescan, which can be a minute away.
            if (stamps := (stamp_of(config_path()), stamp_of(download_path()))) != self._stamps:
                self._stamps, self._rescan_at = stamps, now
        try:
            if now >= self._rescan_at:
                await self._rescan(progress)
            elif hints:
                await self._catch_up(hints, None)
                self._note_recent(hints)
            self._health.ready |= await in_thread(self._count)
        except Exception as error:
            if not isinstance(error, UserError) and READING not in self._health.problems:
                log.exception("unexpected error")
            self._health.problem(READING, str(error) or type(error).__name__)
            self._rescan_at = self._tick_at = time.monotonic() + TICK_SECONDS
        else:
            self._health.unreadable = dict(self._ingest.unreadable)
            self._health.have_read()
        self._ended = self._begun
        self.passed.set()
        self.passed = Event()

    async def _rescan(self, progress: Progress | None) -> None:
        ingest = self._ingest
        if (settings := self._current_settings()) != ingest.settings:
            log.info("the settings have changed")
            await in_thread(ingest.use, settings)
            self._snapshots.settings = settings
        if not self._health.ready and await in_thread(unmetered, ingest.ledger) > FACTS_PER_COMMIT:
            await catch_up_apart(ingest, progress)
        scan_seconds = await self._catch_up(None, progress)
        is_new_watch = self.watcher.watch(ingest.roots)
        if self._health.ready:
            await in_thread(back_up_if_due, ingest.ledger)
        since = clock.now() - RECENT
        recent = [(f.modified, path) for path, f in ingest.files.items() if f.modified >= since]
        self._recent = {path: None for _, path in sorted(recent)[-MOST_RECENT_FILES:]}
        spacing = min(scan_seconds / RESCAN_SHARE, LONGEST_RESCAN_SECONDS)
        wait = max(settings.rescan_seconds, spacing)
        self._rescan_at = time.monotonic() + (min(wait, TICK_SECONDS) if is_new_watch else wait)

    async def _catch_up(self, hints: set[str] | None, progress: Progress | None) -> float:
        """Returns the processor time of the first scan."""
        ingest = self._ingest
        rounds = ingest.rounds(hints)

        def timed_round() -> tuple[list[Job] | None, float]:
            started = time.thread_time()
            return next(rounds, None), time.thread_time() - started

        jobs, seconds = await in_thread(timed_round)
        was_done_apart = False
        while jobs:
            work = sum(map(weight, jobs))
            if work <= LIVE_BYTES:
                await in_thread(ingest.commit, jobs, [await read_live(job) for job in jobs])
            elif work < PARALLEL_BYTES or was_done_apart:
                await in_thread(ingest.run, jobs)
            else:
                was_done_apart = True
                await catch_up_apart(ingest, progress)
            jobs, _ = await in_thread(timed_round)
        return seconds

    def _count(self) -> bool:
        ingest = self._ingest
        self._snapshots.contexts.refresh(ingest, clock.now())
        counted_all = Meter(ingest.ledger, ingest.settings, ingest.prices.window).advance(
            clock.now()
        )
        self._snapshots.save(ingest.ledger)
        return counted_all
