"""Start the sidecar, run it, and stop it cleanly."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress

import anyio
from anyio.abc import SocketAttribute, TaskStatus

from otel_pi import __version__
from otel_pi.errors import UserError
from otel_pi.ingest.catch_up import Progress
from otel_pi.ledger.database import FILE_NAME, LedgerError, LedgerUnavailableError
from otel_pi.ledger.locks import sole
from otel_pi.service.health import READING, Health
from otel_pi.service.http import HttpServer, listen
from otel_pi.service.routes import Routes
from otel_pi.service.sidecar import Sidecar
from otel_pi.service.tail import TICK_SECONDS
from otel_pi.settings import load_settings, state_folder

log = logging.getLogger(__name__)

ProgressDisplay = Callable[[str], AbstractContextManager[Progress]]


def run(flags: Mapping[str, object], progress: ProgressDisplay) -> None:
    try:
        with suppress(KeyboardInterrupt):
            anyio.run(_serve, flags, progress)
    except* UserError as errors:
        raise errors.exceptions[0] from None
    log.info("stopped")


async def _serve(flags: Mapping[str, object], progress: ProgressDisplay) -> None:
    settings, health = load_settings(flags), Health()
    path, routes, sidecar = os.path.join(state_folder(), FILE_NAME), Routes(health), None
    with sole("serve", path):
        listener = await listen(settings.host, settings.port)
        async with anyio.create_task_group() as tasks:
            await tasks.start(_cancel_on_signal, tasks.cancel_scope)
            tasks.start_soon(HttpServer(listener, routes).serve)
            while sidecar is None:
                try:
                    sidecar = Sidecar(path, settings, flags, health)
                except LedgerUnavailableError as error:
                    health.problem(READING, str(error))
                    await anyio.sleep(TICK_SECONDS)
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            port = listener.extra(SocketAttribute.local_port)
            log.info("otel-pi %s is listening on http://%s:%d", __version__, host, port)
            tasks.start_soon(sidecar.tail.watcher.run)
            with progress("Reading sessions") as show:
                await sidecar.tail.until_ready(show)
            routes.views = sidecar.views
            sidecar.start_when_ready(tasks)
        if sidecar:
            with suppress(LedgerError):
                await sidecar.finish()


async def _cancel_on_signal(scope: anyio.CancelScope, task_status: TaskStatus[None]) -> None:
    if sys.platform == "win32":
        # There are no signal receivers there; Ctrl-C arrives as KeyboardInterrupt.
        task_status.started()
        return
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        task_status.started()
        await anext(signals)
        scope.cancel()
