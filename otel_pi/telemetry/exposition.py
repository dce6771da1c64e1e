"""Render a snapshot in Prometheus's text format."""

import threading
from typing import Any

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader
from opentelemetry.sdk.resources import Resource
from prometheus_client import CollectorRegistry, generate_latest

from otel_pi.telemetry.producer import LedgerProducer
from otel_pi.telemetry.snapshot import Snapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Exposition:
    def __init__(self) -> None:
        # Scrapes share one queue inside the exporter.
        self._lock = threading.Lock()
        self._registry = CollectorRegistry()
        self._snapshot: Snapshot
        producer = LedgerProducer(lambda: self._snapshot)

        # The Prometheus reader takes no producers, but its base class does.
        class WithProducer(MetricReader):
            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(*args, metric_producers=[producer], **options)

        class Reader(PrometheusMetricReader, WithProducer):
            pass

        reader = Reader(disable_target_info=True, scope_info_enabled=False, registry=self._registry)
        self._provider = MeterProvider([reader], Resource.get_empty(), shutdown_on_exit=False)

    def render(self, snapshot: Snapshot) -> bytes:
        with self._lock:
            self._snapshot = snapshot
            return generate_latest(self._registry)
