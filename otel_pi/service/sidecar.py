"""Wire the sidecar together, run it, and stop it cleanly."""

import logging
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING

import anyio
from anyio.abc import SocketAttribute

from otel_pi import __version__
from otel_pi.errors import UserError
from otel_pi.ingest.catch_up import Ingest, Progress
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.locks import sole
from otel_pi.service.health import Health
from otel_pi.service.http import HttpServer, listen
from otel_pi.service.price_list import keep_fresh
from otel_pi.service.routes import Routes
from otel_pi.service.settings_watch import WatchfulTail
from otel_pi.settings import Settings, load_settings, state_folder
from otel_pi.telemetry import catalogue as metrics
from otel_pi.telemetry.endpoints import endpoint_for
from otel_pi.telemetry.gauges import Sample
from otel_pi.telemetry.once import file_gauges
from otel_pi.telemetry.snapshot import Snapshots
from otel_pi.telemetry.span_feed import backlog

if TYPE_CHECKING:
    from otel_pi.service.push import Pusher

log = logging.getLogger(__name__)

LAST_PUSH_SECONDS = 2.0
# Short, so that a locked ledger shows as a problem while the sidecar goes on trying.
LOCK_WAIT_SECONDS = 5.0

ProgressDisplay = Callable[[str], AbstractContextManager[Progress]]


def run(flags: Mapping[str, object], progress: ProgressDisplay) -> None:
    settings = load_settings(flags)
    with Ledger.in_folder(state_folder()) as ledger, sole("serve", ledger.path):
        with suppress(KeyboardInterrupt):
            anyio.run(lambda: Sidecar(ledger.path, settings, flags).run(progress))
        ledger.checkpoint()
    log.info("stopped")


class Sidecar:
    """Each task has its own connection to the ledger."""

    def __init__(self, ledger_path: str, settings: Settings, flags: Mapping[str, object]) -> None:
        self._flags = flags
        self._health = Health()
        self._ingest = Ingest(Ledger(ledger_path, LOCK_WAIT_SECONDS), settings)
        self._scraped = Ledger(ledger_path)
        self._snapshots = Snapshots(self._scraped, settings, self._window, self._own_gauges)
        self._tail = WatchfulTail(
            self._ingest, self._snapshots, self._health, self._current_settings
        )
        self._endpoints = [e for e in (endpoint_for("traces"), endpoint_for("metrics")) if e]
        self._pushers: list[Pusher] = []
        for endpoint in self._endpoints:
            from otel_pi.service import push

            ledger = Ledger(ledger_path)
            self._pushers.append(
                push.Pusher(endpoint, ledger, self._snapshots, self._window, self._health)
            )

    async def run(self, progress: ProgressDisplay) -> None:
        settings = self._ingest.settings
        listener = await listen(settings.host, settings.port)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        port = listener.extra(SocketAttribute.local_port)
        async with anyio.create_task_group() as tasks:
            await tasks.start(_cancel_on_signal, tasks.cancel_scope)
            log.info("otel-pi %s is listening on http://%s:%d", __version__, host, port)
            tasks.start_soon(HttpServer(listener, Routes(self._snapshots, self._health)).serve)
            tasks.start_soon(self._tail.watcher.run)
            with progress("Reading sessions") as show:
                await self._tail.until_ready(show)
            tasks.start_soon(keep_fresh, lambda: self._ingest.settings)
            for pusher in self._pushers:
                tasks.start_soon(pusher.run, self._tail)
            await self._tail.run()
        with anyio.move_on_after(LAST_PUSH_SECONDS):
            async with anyio.create_task_group() as tasks:
                for pusher in self._pushers if self._health.ready else ():
                    tasks.start_soon(pusher.finish)

    def _window(self, provider: str, model: str) -> int | None:
        return self._ingest.prices.window(provider, model)

    def _current_settings(self) -> Settings:
        """A mistake made in the config file while serving leaves the last good settings."""
        try:
            settings = load_settings(self._flags)
        except UserError as error:
            self._health.problem("the config file", str(error))
            return self._ingest.settings
        self._health.solved("the config file")
        return settings

    def _own_gauges(self) -> Iterator[Sample]:
        yield from file_gauges(self._ingest)
        yield metrics.LAG, (), self._health.lag_seconds
        pushes_spans = any(endpoint.signal == "traces" for endpoint in self._endpoints)
        yield metrics.EXPORT_BACKLOG, (), backlog(self._scraped) if pushes_spans else 0


async def _cancel_on_signal(
    scope: anyio.CancelScope, task_status: anyio.abc.TaskStatus[None]
) -> None:
    if sys.platform == "win32":
        # There are no signal receivers there; Ctrl-C arrives as KeyboardInterrupt.
        task_status.started()
        return
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        task_status.started()
        await anext(signals)
        scope.cancel()
