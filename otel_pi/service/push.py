"""Push spans and metrics, each in a thread of its own, so that no receiver can delay a scrape."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio

from otel_pi import clock
from otel_pi.errors import UserError
from otel_pi.ledger import meta
from otel_pi.ledger.readers import ReaderName
from otel_pi.queries.accounts import Accounts
from otel_pi.service.health import Health
from otel_pi.service.tail import Tail, in_thread
from otel_pi.telemetry.metrics.producer import LedgerProducer
from otel_pi.telemetry.metrics.snapshot import Collection, NotReadyError, Snapshots, host_label
from otel_pi.telemetry.otlp.delivery import ExportError, MetricDelivery, SpanDelivery
from otel_pi.telemetry.otlp.endpoints import Endpoint, captures_content, push_interval_ms
from otel_pi.telemetry.otlp.exporters import Exporter
from otel_pi.telemetry.traces.sdk_spans import resource
from otel_pi.telemetry.traces.span_feed import SpanFeed

log = logging.getLogger(__name__)

LONGEST_BACKOFF_SECONDS = 15.0
LONGEST_THROTTLE_SECONDS = 600.0
# Lets the entries of one turn go out in one request.
GATHER_SECONDS = 0.2


class Pusher:
    def __init__(
        self,
        endpoint: Endpoint,
        accounts: Callable[[], Accounts],
        snapshots: Snapshots,
        health: Health,
    ) -> None:
        self._endpoint = endpoint
        self._health = health
        self._exporter = exporter = Exporter(endpoint)
        self._interval = push_interval_ms()
        self._in_flight = False
        ledger = accounts().ledger
        origin = resource(host_label(accounts()), meta.read(ledger).instance)
        self._push: Callable[[], bool | None]
        if endpoint.signal == "traces":
            feed = SpanFeed(accounts(), ReaderName.LIVE_SPANS, captures_content())
            delivery = SpanDelivery(feed, exporter, origin)

            def push_spans() -> bool | None:
                feed.use(accounts())
                return delivery.step()

            self._push = push_spans
        else:
            producer = LedgerProducer(partial(snapshots.take, Collection("otlp", self._interval)))
            self._push = MetricDelivery(ledger, producer, exporter, origin).push

    async def run(self, tail: Tail) -> None:
        endpoint, backoff = self._endpoint, 0.0
        log.info("pushing %s to %s by %s", endpoint.signal, endpoint.shown, endpoint.protocol)
        while True:
            task = f"pushing {endpoint.signal}"
            try:
                more = await self._once()
            except Exception as error:
                if not isinstance(error, ExportError | UserError | NotReadyError) and not backoff:
                    log.exception("unexpected error")
                self._health.problem(task, str(error) or f"{task} has to wait")
                backoff = min(2 * backoff or 1, LONGEST_BACKOFF_SECONDS)
                asked = error.wait_seconds if isinstance(error, ExportError) else 0
                await anyio.sleep(max(backoff, min(asked, LONGEST_THROTTLE_SECONDS)))
                continue
            self._health.solved(task)
            backoff = 0.0
            if endpoint.signal == "metrics":
                await anyio.sleep(self._interval / clock.SECOND)
            elif not more:
                await tail.passed.wait()
                await anyio.sleep(GATHER_SECONDS)

    async def _once(self) -> bool | None:
        self._in_flight = True
        try:
            more = await in_thread(self._push)
        except Exception:
            self._in_flight = False
            raise
        self._in_flight = False
        return more

    async def finish(self) -> None:
        """A last push when stopping. Spans that miss it go out at the next start."""
        try:
            with suppress(ExportError, UserError, NotReadyError):
                while not self._in_flight and await self._once():
                    pass
        finally:
            self._exporter.shutdown()
