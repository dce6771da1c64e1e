"""Decide which spans are next. The cursor is in the ledger, so an outage or a restart loses none.

History, which is all that the ledger held when spans were first pushed, is split by time: runs from
`traces_since` on go out with the live spans, and `backfill` sends the earlier ones.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from otel_pi import limits
from otel_pi.accounting.steps import RunStep, ToolStep, run_id
from otel_pi.accounting.timeline import IDLE, State, WindowLookup
from otel_pi.clock import DAY
from otel_pi.ledger import files, rates, segments, sessions
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.sessions import Session
from otel_pi.ledger.settle import settled_through
from otel_pi.settings import load_settings
from otel_pi.settings.anomalies import Thresholds
from otel_pi.telemetry.content import ContentReader
from otel_pi.telemetry.spans import SpanRecord, describe
from otel_pi.telemetry.stream import Advance, StreamReader, Stretch

LIVE = "traces"
BACKFILL = "backfill"
FIRST_RUNS = 200
FACTS_AT_ONCE = 2000


class Pending(NamedTuple):
    records: list[SpanRecord]
    advance: Advance


def backlog(ledger: Ledger) -> int:
    return segments.count_streamed(ledger, ledger.get(f"{LIVE}_cursor", 0))


class SpanFeed:
    def __init__(
        self,
        ledger: Ledger,
        name: str,
        window_of: WindowLookup,
        capture: bool,
        thresholds: Thresholds | None = None,
    ) -> None:
        """The anomaly thresholds are the user's, unless others are given."""
        self.ledger = ledger
        self._stream = StreamReader(
            ledger, name, window_of, thresholds or load_settings().anomalies
        )
        self._content = ContentReader() if capture else None

    def use(self, thresholds: Thresholds) -> None:
        self._stream.thresholds = thresholds

    def next(self, now: int) -> Pending | None:
        """Spans to send, and perhaps none. None itself means that the feed has caught up."""
        ledger = self.ledger
        if ledger.get("traces_since") is None:
            self._split_history(now)
        with ledger.reading():
            since, end = ledger.get("traces_since"), ledger.get("history_end")
            if self._stream.name == BACKFILL:
                advance = self._stream.read(end, limits.LATEST_MS, FACTS_AT_ONCE)
                return self._pending(advance, range(since)) if advance else None
            if not ledger.get("history_sent"):
                # Cache warming and late reports are no activity, yet can be traces of their own.
                active = since - DAY
                advance = self._stream.read(
                    end, now, FACTS_AT_ONCE, lambda session: session.active_at >= active
                )
                if advance:
                    return self._pending(advance, range(since, limits.LATEST_MS))
        if not ledger.get("history_sent"):
            ledger.set("history_sent", 1)
        with ledger.reading():
            advance = self._stream.read(settled_through(ledger), now, FACTS_AT_ONCE)
            return self._pending(advance, range(limits.LATEST_MS)) if advance else None

    def commit(self, pending: Pending) -> None:
        self._stream.commit(pending.advance)

    def _split_history(self, now: int) -> None:
        """A first `serve` takes the newest runs. Any run that is still open is its too."""
        ledger = self.ledger
        wanted = FIRST_RUNS if self._stream.name == LIVE else 0
        with ledger.reading():
            end, newest, since = settled_through(ledger), list[int](), limits.LATEST_MS
            for session in sessions.latest_first(ledger):
                if len(newest) == wanted and session.active_at < min([now - IDLE, *newest]):
                    break
                state = State()
                starts = list(self._run_starts(session, state, end, now))
                newest = heapq.nlargest(wanted, newest + starts)
                if state.run and state.due and state.due > now and state.run.end > now - IDLE:
                    since = min(since, state.run.trace.start)
            if wanted:
                since = min(since, newest[-1] if len(newest) == wanted else 0)
        with ledger.writing():
            if ledger.get("traces_since") is None:
                ledger.set("traces_since", since)
                ledger.set("history_end", end)

    def _run_starts(self, session: Session, state: State, end: int, now: int) -> Iterator[int]:
        timeline = self._stream.timeline(state)
        for segment in segments.streamed(self.ledger, 0, end, session.number):
            steps = timeline.feed(segment.facts, min(segment.written, now))
            yield from (step.start for step in steps if isinstance(step, RunStep))
        if state.run:
            yield state.run.trace.start

    def _pending(self, advance: Advance, run_starts: range) -> Pending:
        records = [
            r for part in advance.stretches for r in self._records(part, advance, run_starts)
        ]
        return Pending(records, advance)

    def _records(self, stretch: Stretch, advance: Advance, run_starts: range) -> list[SpanRecord]:
        session, card_for = stretch.session, rates.lookup(self.ledger)
        records = [
            record
            for step in stretch.steps
            if step.trace.start in run_starts
            for record in describe(session, step, card_for)
        ]
        anchors = advance.states[session.number].anchors
        for record in records:
            if isinstance(record.step, RunStep) and session.parent:
                self._link_to_parent(record, session, advance)
            elif isinstance(record.step, ToolStep) and record.step.id in anchors:
                self._link_to_children(record, session, advance)
        if self._content and records:
            self._content.attach(files.paths_of(self.ledger, session.number), records)
        return records

    def _link_to_parent(self, record: SpanRecord, child: Session, advance: Advance) -> None:
        parent = sessions.get(self.ledger, child.claimant or child.parent or 0)
        record.attributes["pi.parent.conversation.id"] = parent.id
        if anchor := self._stream.state_of(parent.number, advance).anchors.get(child.via):
            record.links = [(anchor.trace.key, child.via)]

    def _link_to_children(self, record: SpanRecord, parent: Session, advance: Advance) -> None:
        """A foreground child ends before its parent's tool does, so the link is made from here."""
        record.links = [
            (trace, run_id(trace))
            for child in sessions.started_by(self.ledger, parent.number, record.step.id)
            for trace in self._stream.state_of(child.number, advance).traces
        ]
