"""Render a snapshot in Prometheus's text format."""

import threading
from itertools import islice
from typing import Any, NamedTuple

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader
from opentelemetry.sdk.resources import Resource
from prometheus_client import CollectorRegistry, generate_latest

from otel_pi.ledger.series import Labels, Series
from otel_pi.telemetry.metrics.metric import Metric
from otel_pi.telemetry.metrics.producer import LedgerProducer
from otel_pi.telemetry.metrics.snapshot import Snapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Text(NamedTuple):
    value: float
    buckets: list[int] | None
    lines: bytes


class Exposition:
    def __init__(self) -> None:
        # Scrapes share one queue inside the exporter.
        self._lock = threading.Lock()
        self._registry = CollectorRegistry()
        self._snapshot: Snapshot
        self._host = ""
        self._headings: dict[Metric, bytes] = {}
        self._rendered: dict[Metric, dict[Labels, _Text]] = {}
        producer = LedgerProducer(lambda: self._snapshot, keep_empty_labels=True)

        # The Prometheus reader takes no producers, but its base class does.
        class WithProducer(MetricReader):
            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(*args, metric_producers=[producer], **options)

        class Reader(PrometheusMetricReader, WithProducer):
            pass

        reader = Reader(disable_target_info=True, scope_info_enabled=False, registry=self._registry)
        # Given no filter, the SDK reads a variable, and raises on values that others accept.
        self._provider = MeterProvider(
            [reader], Resource.get_empty(), AlwaysOffExemplarFilter(), shutdown_on_exit=False
        )

    def render(self, snapshot: Snapshot) -> bytes:
        """Few series change between two scrapes, so only those go through the exporter again."""
        with self._lock:
            if snapshot.host != self._host:
                self._host, self._rendered = snapshot.host, {}
            changed: dict[Metric, dict[Labels, Series]] = {}
            for metric, series in snapshot.series.items():
                known = self._rendered.get(metric, {})
                self._rendered[metric] = kept = {}
                for labels, one in series.items():
                    text = known.get(labels)
                    if text and text.value == one.value and text.buckets == one.buckets:
                        kept[labels] = text
                    else:
                        changed.setdefault(metric, {})[labels] = one
            if changed:
                self._export(snapshot._replace(series=changed))
            parts = []
            for metric, series in snapshot.series.items():
                if series:
                    texts = self._rendered[metric]
                    parts += [self._headings[metric], *(texts[labels].lines for labels in series)]
            return b"".join(parts)

    def _export(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        lines = iter(generate_latest(self._registry).splitlines(keepends=True))
        for metric, series in snapshot.series.items():
            self._headings[metric] = next(lines) + next(lines)
            # A histogram has a line for each bound, and one each for +Inf, its count and its sum.
            count = len(metric.bounds) + 3 if metric.kind == "histogram" else 1
            for labels, one in series.items():
                text = b"".join(islice(lines, count))
                self._rendered[metric][labels] = _Text(one.value, one.buckets, text)
        assert next(lines, None) is None
