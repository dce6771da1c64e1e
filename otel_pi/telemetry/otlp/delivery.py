"""Send spans at least once, and metrics as they stand. Both block, and belong in a thread."""

import logging
from collections import deque
from typing import Any

from opentelemetry.sdk.metrics.export import MetricsData, ResourceMetrics
from opentelemetry.sdk.resources import Resource

from otel_pi import clock
from otel_pi.ledger import meta, series
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.series import Series
from otel_pi.telemetry.metrics.catalogue.sidecar import (
    DISCARDED_SPANS,
    EXPORT_FAILURES,
    EXPORTED_SPANS,
)
from otel_pi.telemetry.metrics.producer import LedgerProducer
from otel_pi.telemetry.otlp.exporters import Exporter, ReceiverReply
from otel_pi.telemetry.traces.sdk_spans import SpanMaker
from otel_pi.telemetry.traces.span_feed import Pending, SpanFeed
from otel_pi.telemetry.traces.spans import SpanRecord

log = logging.getLogger(__name__)

SPANS_PER_REQUEST = 512


class ExportError(Exception):
    """The receiver did not take a request, which has to be sent again."""

    def __init__(self, exporter: Exporter, reply: ReceiverReply) -> None:
        endpoint = exporter.endpoint
        super().__init__(f"cannot push {endpoint.signal} to {endpoint.shown}: {reply.cause}")
        self.wait_seconds = reply.wait_seconds


def _fail(ledger: Ledger, exporter: Exporter, reply: ReceiverReply) -> ExportError:
    with ledger.writing():
        series.add(ledger, {(EXPORT_FAILURES, (exporter.endpoint.signal,)): Series(1)})
    return ExportError(exporter, reply)


class SpanDelivery:
    def __init__(self, feed: SpanFeed, exporter: Exporter, resource: Resource) -> None:
        self.exporter = exporter
        self.sent = 0
        self._feed = feed
        self._maker = SpanMaker(resource)
        self._pending: Pending | None = None
        self._requests: deque[list[SpanRecord]] = deque()
        self._discarded = 0
        self._counting_since = 0

    def step(self) -> bool:
        """Send the next part of the stream. False once there is none."""
        # `forget` moves this time. What it removed must not go out once an outage ends.
        counting_since = meta.read(self._feed.ledger).counting_since
        if self._pending is None or counting_since != self._counting_since:
            self._counting_since = counting_since
            self._pending = self._feed.next(clock.now())
            if self._pending is None:
                return False
            records = self._pending.records
            starts = range(0, len(records), SPANS_PER_REQUEST)
            self._requests = deque(records[at : at + SPANS_PER_REQUEST] for at in starts)
            self._discarded = 0
        while self._requests:
            self._send_first_request()
        accepted = len(self._pending.records) - self._discarded
        counts = {EXPORTED_SPANS: accepted, DISCARDED_SPANS: self._discarded}
        with self._feed.ledger.writing():
            self._feed.commit(self._pending)
            series.add(self._feed.ledger, {(m, ()): Series(n) for m, n in counts.items()})
        if self._discarded:
            log.warning(
                "%s rejected %d spans for good", self.exporter.endpoint.shown, self._discarded
            )
        self._pending = None
        self.sent += accepted
        return True

    def _send_first_request(self) -> None:
        records = self._requests[0]
        reply = self.exporter.send(self._maker.make(records))
        # A receiver that refuses even an empty request objects to us, not to these spans.
        if reply.verdict == "failed" or (
            reply.verdict == "refused" and len(records) == 1 and self._refuses_everything()
        ):
            raise _fail(self._feed.ledger, self.exporter, reply)
        self._requests.popleft()
        if reply.verdict == "accepted":
            self._discarded += min(max(reply.rejected_spans, 0), len(records))
        elif len(records) == 1:
            self._discarded += 1
        else:
            half = len(records) // 2
            self._requests.extendleft((records[half:], records[:half]))

    def _refuses_everything(self) -> bool:
        return self.exporter.send([]).verdict != "accepted"


class MetricDelivery:
    """Every push holds the lifetime totals, so a failed one needs no repeat."""

    def __init__(
        self, ledger: Ledger, producer: LedgerProducer, exporter: Exporter, resource: Resource
    ) -> None:
        self.exporter = exporter
        self._ledger = ledger
        self._producer = producer
        self._resource = resource

    def push(self) -> None:
        data: Any = MetricsData(
            [ResourceMetrics(self._resource, list(self._producer.produce()), "")]
        )
        reply = self.exporter.send(data)
        if reply.verdict != "accepted":
            raise _fail(self._ledger, self.exporter, reply)
