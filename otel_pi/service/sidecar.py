"""The sidecar's parts, wired to one ledger. Each has a connection of its own."""

from collections.abc import Iterator
from functools import partial

from anyio.abc import TaskGroup

from otel_pi.guard.gauges import budget_gauges
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.frugal import frugal_connection
from otel_pi.ledger.sessions import Session
from otel_pi.queries.accounts import Accounts, accounts_of
from otel_pi.service.causes import CauseKeeper
from otel_pi.service.export import Export
from otel_pi.service.health import Health
from otel_pi.service.notices.lookout import Lookout
from otel_pi.service.notices.outbox import Outbox
from otel_pi.service.price_list import keep_fresh
from otel_pi.service.tail import Tail
from otel_pi.service.web.pages import Pages
from otel_pi.service.web.routes import Offering
from otel_pi.settings.current import CurrentSettings
from otel_pi.telemetry.metrics.catalogue.sidecar import (
    CLOCK_JUMPS,
    EXPORT_BACKLOG,
    LAG,
    file_gauges,
)
from otel_pi.telemetry.metrics.metric import Sample
from otel_pi.telemetry.metrics.snapshot import Snapshots

# Short, so that a locked ledger shows as a problem while the sidecar goes on trying.
LOCK_WAIT_SECONDS = 2.0


class Sidecar:
    def __init__(self, ledger: Ledger, settings: CurrentSettings, health: Health) -> None:
        self._health = health
        self._ingest = ingest = Ingest(ledger, settings.get())
        snapshots = Snapshots(
            partial(accounts_of, ingest, frugal_connection(ledger.path)), self._own_gauges
        )
        self._lookout, self._causes = Lookout(), CauseKeeper(ingest, health)
        self.tail = Tail(ingest, snapshots, health, settings, self._lookout.look)
        pages = Pages(ingest, snapshots.contexts, self._causes.hurry)
        self.offering = Offering(snapshots, self.tail.freshen, pages)
        self._export = Export(ingest, snapshots, self.tail, health)

    def start_when_ready(self, tasks: TaskGroup, outbox: Outbox) -> None:
        tasks.start_soon(self.tail.run)
        tasks.start_soon(self.tail.work_out_detail)
        tasks.start_soon(self._lookout.post_to, outbox, self.tail)
        tasks.start_soon(self._causes.run)
        tasks.start_soon(keep_fresh, lambda: self._ingest.settings)
        self._export.start(tasks)

    async def finish(self) -> None:
        await self._export.finish()
        # Closing would do this, but a thread that was left behind may still use its connection.
        with Ledger(self._ingest.ledger.path, LOCK_WAIT_SECONDS) as ledger:
            ledger.checkpoint()

    def _own_gauges(self, accounts: Accounts, active: list[Session], now: int) -> Iterator[Sample]:
        yield from budget_gauges(accounts, active, now)
        yield from file_gauges(self._ingest)
        yield LAG, (), self._health.lag_seconds
        yield CLOCK_JUMPS, (), self._health.clock_jumps
        yield EXPORT_BACKLOG, (), self._export.unsent_entries(accounts.ledger)
