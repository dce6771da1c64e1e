"""Send snapshots of the metrics. It blocks, and belongs in a thread."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from opentelemetry.sdk.metrics import export as sdk
from opentelemetry.sdk.resources import Resource

from otel_pi import clock
from otel_pi.ledger import meta
from otel_pi.ledger.database import Ledger
from otel_pi.telemetry.metrics import deltas
from otel_pi.telemetry.metrics.catalogue.context import as_attributed
from otel_pi.telemetry.metrics.catalogue.usage import SOURCE_TOKENS
from otel_pi.telemetry.metrics.producer import SCOPE, restated_metrics, sdk_metrics
from otel_pi.telemetry.metrics.snapshot import Snapshot
from otel_pi.telemetry.otlp.endpoints import prefers_deltas
from otel_pi.telemetry.otlp.exporters import Exporter, ReceiverReply
from otel_pi.telemetry.otlp.failures import RejectionError, count_failure, counted_failure

# Keeps a request under gRPC's default limit of 4 MiB.
POINTS_PER_REQUEST = 4000
# The whole past goes out this often, and in between only what has changed.
REPEAT = 40 * clock.SECOND


class MetricDelivery:
    def __init__(
        self, ledger: Ledger, exporter: Exporter, resource: Resource, has_history: bool = True
    ) -> None:
        self.exporter = exporter
        self.sends_deltas = prefers_deltas()
        self._ledger, self._resource, self._has_history = ledger, resource, has_history
        self._repeated_at = 0
        self._rejection: ReceiverReply | None = None

    def push(self, snapshot: Snapshot) -> RejectionError | None:
        """Only deltas are kept for another try: all else is sent whole by the next push."""
        repeated_at, self._repeated_at, self._rejection = self._repeated_at, 0, None
        is_repeat = not 0 <= snapshot.at - repeated_at < REPEAT
        due = [t for t in snapshot.tellings if is_repeat or t.delivered_at is None]
        if self.sends_deltas:
            self._send_deltas(snapshot)
            gauges = {m: series for m, series in snapshot.series.items() if m.kind == "gauge"}
            snapshot = snapshot._replace(series=gauges)
        for request in _requests(
            [*sdk_metrics(snapshot), *restated_metrics(snapshot._replace(tellings=due))]
        ):
            self._send(request)
        self._repeated_at = snapshot.at if is_repeat else repeated_at
        return self._noted_rejection()

    def _send_deltas(self, snapshot: Snapshot) -> None:
        # So that an outage leaves one delta waiting, and then one that covers the rest of it.
        self._send_unsent(snapshot)
        deltas.make(self._ledger, snapshot.at, self._has_history)
        self._send_unsent(snapshot)

    def _send_unsent(self, snapshot: Snapshot) -> None:
        for key, delta in deltas.unsent(self._ledger).items():
            series = delta.by_metric()
            series[SOURCE_TOKENS] = as_attributed(
                series.get(SOURCE_TOKENS, {}), snapshot.attribution
            )
            added = snapshot._replace(at=delta.until, series=series)
            self._send(sdk_metrics(added, delta_since=delta.since))
            deltas.answered(self._ledger, key)

    def _send(self, metrics: list[sdk.Metric]) -> None:
        scopes = [sdk.ScopeMetrics(SCOPE, metrics, "")]
        reply = self.exporter.send(
            sdk.MetricsData([sdk.ResourceMetrics(self._resource, scopes, "")])
        )
        if reply.verdict == "failed" or (
            reply.verdict == "refused" and self.exporter.refuses_everything()
        ):
            raise counted_failure(self._ledger, self.exporter, reply)
        if reply.verdict == "refused" or reply.rejected:
            count_failure(self._ledger, self.exporter)
            self._rejection = reply._replace(cause=reply.cause or "it rejects some points")

    def _noted_rejection(self) -> RejectionError | None:
        """`doctor` finds it in the ledger, since an empty request would not show it."""
        error = RejectionError(self.exporter, self._rejection) if self._rejection else None
        if str(error or "") != meta.read(self._ledger).rejection:
            with meta.changing(self._ledger) as values:
                values.rejection = str(error or "")
        return error


def _requests(metrics: Iterable[sdk.Metric]) -> Iterator[list[sdk.Metric]]:
    request: list[sdk.Metric] = []
    room = POINTS_PER_REQUEST
    for metric in metrics:
        points: Any = metric.data.data_points
        while points:
            part, points = points[:room], points[room:]
            request.append(replace(metric, data=replace(metric.data, data_points=part)))
            if (room := room - len(part)) == 0:
                yield request
                request, room = [], POINTS_PER_REQUEST
    if request:
        yield request
