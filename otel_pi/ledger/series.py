"""Lifetime counters and histograms, and the label values that have a slot in them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from otel_pi import clock
from otel_pi.ledger.database import Ledger

METER = "meter"

Labels = tuple[str, ...]
SeriesKey = tuple[str, Labels]


class Exemplar(NamedTuple):
    value: float
    at: int
    trace: int
    span: int


class Series(msgspec.Struct, gc=False):
    """A counter's value, or a histogram's sum and its count in each bucket."""

    value: float = 0.0
    buckets: list[int] | None = None
    exemplar: Exemplar | None = None
    held_until: int | None = None

    def absorb(self, other: "Series") -> None:
        self.value += other.value
        self.exemplar = other.exemplar or self.exemplar
        if other.buckets:
            mine = self.buckets or [0] * len(other.buckets)
            self.buckets = [a + b for a, b in zip(mine, other.buckets, strict=True)]


_encode = msgspec.msgpack.encode
_labels = msgspec.msgpack.Decoder(Labels).decode
_buckets = msgspec.msgpack.Decoder(list[int]).decode
_exemplar = msgspec.msgpack.Decoder(Exemplar).decode
_COLUMNS = "value, buckets, exemplar, held_until"


def _series(value: float, buckets: bytes, exemplar: bytes, held_until: int | None) -> Series:
    counts, example = (
        _buckets(buckets) if buckets else None,
        _exemplar(exemplar) if exemplar else None,
    )
    return Series(value, counts, example, held_until)


def load(ledger: Ledger, metric: str) -> dict[Labels, Series]:
    rows = ledger.execute(f"SELECT labels, {_COLUMNS} FROM series WHERE metric = ?", (metric,))
    return {_labels(labels): _series(*rest) for labels, *rest in rows}


def add(ledger: Ledger, increments: Mapping[SeriesKey, Series]) -> None:
    query = f"SELECT {_COLUMNS} FROM series WHERE metric = ? AND labels = ?"
    for (metric, labels), increment in increments.items():
        key = metric, _encode(labels)
        row = ledger.execute(query, key).fetchone()
        series = _series(*row) if row else Series()
        series.absorb(increment)
        buckets = _encode(series.buckets) if series.buckets else None
        exemplar = _encode(series.exemplar) if series.exemplar else None
        ledger.execute(
            "INSERT OR REPLACE INTO series VALUES (?, ?, ?, ?, ?, ?)",
            (*key, series.value, buckets, exemplar, series.held_until),
        )


def save_holds(ledger: Ledger, holds: Mapping[SeriesKey, int]) -> None:
    ledger.execute_many(
        "UPDATE series SET held_until = ? WHERE metric = ? AND labels = ?",
        [(until, metric, _encode(labels)) for (metric, labels), until in holds.items()],
    )


def slots(ledger: Ledger) -> dict[str, set[str]]:
    if "slots" not in ledger.caches:
        ledger.caches["slots"] = defaultdict(set)
        for label, value in ledger.execute("SELECT label, value FROM slots"):
            ledger.caches["slots"][label].add(value)
    taken: dict[str, set[str]] = ledger.caches["slots"]
    return taken


def take_slot(ledger: Ledger, label: str, value: str) -> None:
    slots(ledger)[label].add(value)
    ledger.execute("INSERT OR IGNORE INTO slots VALUES (?, ?)", (label, value))


def recent_values(ledger: Ledger) -> Iterable[tuple[str, str]]:
    """Each label's values in the owned view, the most recently used first."""
    for labels, rows, time in (
        (("agent", "project"), "sessions WHERE NOT forgotten", "active_at"),
        (("provider", "model", "kind"), "spend", "quarter"),
        (("tool",), "activity WHERE tool != char(10)", "quarter"),
    ):
        for label in labels:
            query = f"SELECT {label} FROM {rows} GROUP BY 1 ORDER BY max({time}) DESC"
            yield from ((label, value) for value in ledger.column(query))


def reset(ledger: Ledger) -> None:
    """Have the counters built again from the facts that are left."""
    ledger.execute("DELETE FROM series")
    ledger.execute("DELETE FROM slots")
    ledger.execute("DELETE FROM timelines WHERE reader = ?", (METER,))
    ledger.execute("DELETE FROM meta WHERE name IN (?, 'collected')", (f"{METER}_cursor",))
    ledger.set("counting_since", clock.now())
    ledger.caches.clear()
