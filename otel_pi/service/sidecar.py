"""The sidecar's parts, wired to one ledger. Each has a connection of its own."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from otel_pi.errors import UserError
from otel_pi.guard.gauges import budget_gauges
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.sessions import Session
from otel_pi.service.health import Health
from otel_pi.service.price_list import keep_fresh
from otel_pi.service.routes import Views
from otel_pi.service.tail import Tail
from otel_pi.settings import Settings, load_settings
from otel_pi.telemetry.catalogue.sidecar import CLOCK_JUMPS, EXPORT_BACKLOG, LAG, file_gauges
from otel_pi.telemetry.endpoints import endpoint_for
from otel_pi.telemetry.metric import Sample
from otel_pi.telemetry.snapshot import Snapshots
from otel_pi.telemetry.span_feed import backlog

if TYPE_CHECKING:
    from otel_pi.service.push import Pusher

LAST_PUSH_SECONDS = 2.0
# Short, so that a locked ledger shows as a problem while the sidecar goes on trying.
LOCK_WAIT_SECONDS = 2.0
CONFIG = "the config file"


class Sidecar:
    def __init__(
        self, ledger_path: str, settings: Settings, flags: Mapping[str, object], health: Health
    ) -> None:
        self._flags = flags
        self._health = health
        self._ingest = Ingest(Ledger(ledger_path, LOCK_WAIT_SECONDS), settings)
        snapshots = Snapshots(Ledger(ledger_path), settings, self._window, self._own_gauges)
        self.tail = Tail(self._ingest, snapshots, health, self._current_settings)
        self.views = Views(snapshots, self.tail.freshen, self._page)
        self._endpoints = [e for e in (endpoint_for("traces"), endpoint_for("metrics")) if e]
        self._pushers: list[Pusher] = []
        for endpoint in self._endpoints:
            from otel_pi.service import push

            ledger = Ledger(ledger_path)
            self._pushers.append(push.Pusher(endpoint, ledger, snapshots, self._window, health))

    def start_when_ready(self, tasks: TaskGroup) -> None:
        tasks.start_soon(self.tail.run)
        tasks.start_soon(keep_fresh, lambda: self._ingest.settings)
        for pusher in self._pushers:
            tasks.start_soon(pusher.run, self.tail)

    async def finish(self) -> None:
        with anyio.move_on_after(LAST_PUSH_SECONDS):
            async with anyio.create_task_group() as tasks:
                for pusher in self._pushers if self._health.ready else ():
                    tasks.start_soon(pusher.finish)
        # Closing would do this, but a thread that was left behind may still use its connection.
        with Ledger(self._ingest.ledger.path, LOCK_WAIT_SECONDS) as ledger:
            ledger.checkpoint()

    def _window(self, provider: str, model: str) -> int | None:
        return self._ingest.prices.window(provider, model)

    def _current_settings(self) -> Settings:
        """A mistake made in the config file while serving leaves the last good settings."""
        try:
            settings = load_settings(self._flags)
        except UserError as error:
            self._health.problem(CONFIG, str(error))
            return self._ingest.settings
        self._health.solved(CONFIG)
        return settings

    def _own_gauges(
        self, ledger: Ledger, settings: Settings, active: list[Session], now: int
    ) -> Iterator[Sample]:
        yield from budget_gauges(ledger, settings, active, now)
        yield from file_gauges(self._ingest)
        yield LAG, (), self._health.lag_seconds
        yield CLOCK_JUMPS, (), self._health.clock_jumps
        pushes_spans = any(endpoint.signal == "traces" for endpoint in self._endpoints)
        yield EXPORT_BACKLOG, (), backlog(ledger) if pushes_spans else 0

    def _page(self, problems: list[str]) -> bytes:
        from otel_pi.service.page import render_page

        with Ledger(self._ingest.ledger.path) as ledger:
            return render_page(ledger, self._ingest.settings, problems, len(self._ingest.files))
