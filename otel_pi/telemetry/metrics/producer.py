"""A snapshot as the SDK's data, which feeds both the Prometheus reader and OTLP."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from opentelemetry.sdk.metrics import Exemplar
from opentelemetry.sdk.metrics import export as sdk
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from otel_pi import __version__
from otel_pi.accounting.steps import trace_id
from otel_pi.ledger.series import Labels, Series
from otel_pi.telemetry.metrics.metric import Metric
from otel_pi.telemetry.metrics.snapshot import Snapshot

SCOPE = InstrumentationScope("otel-pi", __version__)
NANOS_PER_MILLI = 1_000_000


class LedgerProducer(sdk.MetricProducer):
    """Unlike instruments, it lets histograms survive a restart and lets series retire."""

    def __init__(self, take: Callable[[], Snapshot]) -> None:
        self._take = take

    def produce(self, timeout_millis: float = 10_000) -> Iterable[sdk.ScopeMetrics]:
        return [sdk.ScopeMetrics(SCOPE, sdk_metrics(self._take(), keep_empty=True), "")]


def sdk_metrics(
    snapshot: Snapshot, keep_empty: bool = False, delta_since: int | None = None
) -> list[sdk.Metric]:
    """With `delta_since`, the snapshot's sums are those of the time since then."""
    return [
        sdk.Metric(
            metric.name,
            metric.help,
            metric.unit,
            _data(metric, series, snapshot, keep_empty, delta_since),
        )
        for metric, series in snapshot.series.items()
        if series
    ]


def restated_metrics(snapshot: Snapshot) -> list[sdk.Metric]:
    points: dict[Metric, list[sdk.NumberDataPoint]] = defaultdict(list)
    for telling in snapshot.tellings:
        at = telling.time(snapshot.at) * NANOS_PER_MILLI
        points[telling.gauge] += (
            sdk.NumberDataPoint(labels, at, at, value)
            for labels, value in telling.series(snapshot.origin)
        )
    return [sdk.Metric(m.name, m.help, m.unit, sdk.Gauge(its)) for m, its in points.items()]


def _data(
    metric: Metric,
    series: Mapping[Labels, Series],
    snapshot: Snapshot,
    keep_empty: bool,
    delta_since: int | None,
) -> sdk.DataT:
    now = snapshot.at * NANOS_PER_MILLI
    since = min((delta_since or snapshot.origin.counting_since) * NANOS_PER_MILLI, now)
    temporality = sdk.AggregationTemporality["DELTA" if delta_since else "CUMULATIVE"]
    shared = snapshot.origin.labels

    def attributes(labels: Labels) -> dict[str, str]:
        named = zip(metric.labels, labels, strict=True)
        return shared | {label: value for label, value in named if value or keep_empty}

    if metric.kind == "histogram":
        return sdk.Histogram(
            [
                sdk.HistogramDataPoint(
                    attributes(labels),
                    since,
                    now,
                    count=sum(one.buckets or ()),
                    sum=one.value,
                    bucket_counts=one.buckets or (),
                    explicit_bounds=metric.bounds,
                    min=None,
                    max=None,
                    exemplars=_exemplars(one),
                )
                for labels, one in series.items()
            ],
            temporality,
        )
    points = [
        sdk.NumberDataPoint(attributes(labels), since, now, float(one.value))
        for labels, one in series.items()
    ]
    return sdk.Gauge(points) if metric.kind == "gauge" else sdk.Sum(points, temporality, True)


def _exemplars(series: Series) -> list[Exemplar]:
    if series.exemplar is None:
        return []
    value, at, trace, span = series.exemplar
    return [Exemplar({}, value, at * NANOS_PER_MILLI, span, trace_id(trace))]
