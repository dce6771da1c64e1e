"""Send spans at least once. It blocks, and belongs in a thread."""

import logging
from collections import deque

from otel_pi import clock
from otel_pi.ledger import meta, readers, series
from otel_pi.ledger.locks import in_turn
from otel_pi.ledger.series import Series
from otel_pi.telemetry.metrics.catalogue.sidecar import DISCARDED_SPANS, EXPORTED_SPANS
from otel_pi.telemetry.otlp.exporters import Exporter
from otel_pi.telemetry.otlp.failures import counted_failure
from otel_pi.telemetry.stream import Ending
from otel_pi.telemetry.traces.sdk_spans import SpanMaker
from otel_pi.telemetry.traces.span_feed import Pending, SpanFeed
from otel_pi.telemetry.traces.spans import SpanRecord

log = logging.getLogger(__name__)

SPANS_PER_REQUEST = 512


class SpanDelivery:
    def __init__(self, feed: SpanFeed, exporter: Exporter, maker: SpanMaker) -> None:
        self.exporter = exporter
        self.sent = self.discarded = 0
        self.feed = feed
        self._maker = maker
        self._pending: Pending | None = None
        self._requests: deque[list[SpanRecord]] = deque()
        self._discarded = 0
        self._basis: object = None

    def step(self, ending: Ending = "when due") -> bool:
        """Send the next part of the stream. False once there is none."""
        # `serve` and `backfill` may both be at it.
        with in_turn(f"sending-{self.feed.name}", self.feed.ledger.folder):
            return self._step(ending)

    def _step(self, ending: Ending) -> bool:
        # After an outage, what was waiting may have been forgotten, or sent by the other command.
        ledger = self.feed.ledger
        basis = meta.read(ledger).counting_since, readers.cursor(ledger, self.feed.name)
        if self._pending is None or basis != self._basis:
            self._basis = basis
            self._pending = self.feed.next(clock.now(), ending)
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
        with self.feed.ledger.writing():
            self.feed.commit(self._pending)
            series.add(self.feed.ledger, {(m, ()): Series(n) for m, n in counts.items()})
        if self._discarded:
            log.warning(
                "%s rejected %d spans for good", self.exporter.endpoint.shown, self._discarded
            )
        self._pending = None
        self.sent += accepted
        self.discarded += self._discarded
        return True

    def _send_first_request(self) -> None:
        records = self._requests[0]
        reply = self.exporter.send(self._maker.make(records))
        if reply.verdict == "failed" or (
            reply.verdict == "refused" and len(records) == 1 and self.exporter.refuses_everything()
        ):
            raise counted_failure(self.feed.ledger, self.exporter, reply)
        self._requests.popleft()
        if reply.verdict == "accepted":
            self._discarded += min(reply.rejected, len(records))
        elif len(records) == 1:
            self._discarded += 1
        else:
            half = len(records) // 2
            self._requests.extendleft((records[half:], records[:half]))
