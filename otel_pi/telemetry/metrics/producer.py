"""The one `MetricProducer`, which feeds both the Prometheus reader and OTLP."""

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

_CUMULATIVE = sdk.AggregationTemporality.CUMULATIVE


class LedgerProducer(sdk.MetricProducer):
    """Unlike instruments, it lets histograms survive a restart and lets series retire."""

    def __init__(self, take: Callable[[], Snapshot], keep_empty_labels: bool = False) -> None:
        self._take = take
        self._keep_empty = keep_empty_labels

    def produce(self, timeout_millis: float = 10_000) -> Iterable[sdk.ScopeMetrics]:
        snapshot = self._take()
        found = [
            sdk.Metric(
                metric.name,
                metric.help,
                metric.unit,
                _data(metric, series, snapshot, self._keep_empty),
            )
            for metric, series in snapshot.series.items()
            if series
        ]
        return [sdk.ScopeMetrics(SCOPE, found, "")]


def _data(
    metric: Metric, series: Mapping[Labels, Series], snapshot: Snapshot, keep_empty: bool
) -> sdk.DataT:
    now = snapshot.at * NANOS_PER_MILLI
    since = min(snapshot.since * NANOS_PER_MILLI, now)

    def attributes(labels: Labels) -> dict[str, str]:
        named = zip(metric.labels, labels, strict=True)
        return {"host": snapshot.host} | {
            label: value for label, value in named if value or keep_empty
        }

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
            _CUMULATIVE,
        )
    points = [
        sdk.NumberDataPoint(attributes(labels), since, now, float(one.value))
        for labels, one in series.items()
    ]
    return sdk.Gauge(points) if metric.kind == "gauge" else sdk.Sum(points, _CUMULATIVE, True)


def _exemplars(series: Series) -> list[Exemplar]:
    if series.exemplar is None:
        return []
    value, at, trace, span = series.exemplar
    return [Exemplar({}, value, at * NANOS_PER_MILLI, span, trace_id(trace))]
