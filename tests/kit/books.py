"""The product's own ingest, meter and span feed in this process, for tests with many steps."""

from msgspec import to_builtins

from otel_pi import limits
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ingest.second_read import read_again
from otel_pi.ledger.opening import open_ledger
from otel_pi.ledger.readers import ReaderName
from otel_pi.queries.accounts import accounts_of
from otel_pi.queries.usage import usage_report
from otel_pi.sessions.roots import Root
from otel_pi.settings import Settings
from otel_pi.telemetry.metrics import catalogue
from otel_pi.telemetry.metrics.once import snapshot_once
from otel_pi.telemetry.traces.span_feed import SpanFeed


class Books:
    """What one otel-pi process sees of the sessions in `folder / "sessions"`."""

    def __init__(self, folder, state="state"):
        self.folder, self.state = folder, state
        self.root = folder.resolve() / "sessions"
        self.ledger = None
        self.restart()

    def restart(self):
        self.close()
        self.ledger = open_ledger(str(self.folder / self.state))
        self.ingest = Ingest(self.ledger, Settings(), [Root(str(self.root), "pi", "test")])

    def close(self):
        if self.ledger:
            self.ledger.close()

    def report(self, by="session"):
        self.ingest.catch_up()
        return to_builtins(usage_report(accounts_of(self.ingest), by.split(",")))

    def counters(self):
        self.ingest.catch_up()
        series = snapshot_once(self.ingest, lambda *_: ()).series
        return {
            (metric.prometheus_name, labels): one.value
            for metric in catalogue.METRICS
            if metric.kind == "counter"
            for labels, one in series[metric].items()
        }

    def new_spans(self, now=limits.LATEST_MS):
        """Those not yet taken, with every open run ended."""
        self.ingest.catch_up()
        read_again(self.ingest)
        feed = SpanFeed(accounts_of(self.ingest), ReaderName.LIVE_SPANS, False)
        records = []
        while pending := feed.next(now):
            records += pending.records
            feed.commit(pending)
        return records


def counter_sum(counters, name):
    return sum(value for (metric, _), value in counters.items() if metric == name)


def assert_none_fell(before, after):
    assert {key: value for key, value in before.items() if after.get(key, 0) < value} == {}
