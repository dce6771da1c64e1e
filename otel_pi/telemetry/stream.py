"""Walk the ledger's stream of facts from a cursor, turning them into steps."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_pi.accounting.facts import Fact
from otel_pi.accounting.steps import Step
from otel_pi.accounting.timeline import State, Timeline, WindowLookup
from otel_pi.ledger import rates, segments, sessions, timelines
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.sessions import Session
from otel_pi.settings.anomalies import Thresholds

FLUSHED_AT_ONCE = 200


class Stretch(NamedTuple):
    session: Session
    facts: list[Fact]
    steps: list[Step]


@dataclass
class Advance:
    """A part of the stream. It will be read again unless it is committed."""

    cursor: int
    stretches: list[Stretch] = field(default_factory=list)
    states: dict[int, State] = field(default_factory=dict)


class StreamReader:
    def __init__(
        self, ledger: Ledger, name: str, window_of: WindowLookup, thresholds: Thresholds
    ) -> None:
        self.ledger = ledger
        self.name = name
        self.thresholds = thresholds
        self._window_of = window_of

    @property
    def cursor(self) -> int | None:
        cursor: int | None = self.ledger.get(f"{self.name}_cursor")
        return cursor

    def timeline(self, state: State) -> Timeline:
        return Timeline(state, rates.lookup(self.ledger), self._window_of, self.thresholds)

    def state_of(self, session: int, advance: Advance) -> State:
        return advance.states.get(session) or timelines.load(self.ledger, self.name, session)

    def read(
        self,
        through: int,
        now: int,
        most_facts: int,
        wanted: Callable[[Session], bool] = lambda _: True,
    ) -> Advance | None:
        """The next facts up to segment `through`. Past them come the runs that are due by `now`."""
        start = self.cursor or 0
        advance, size = Advance(max(start, through)), 0
        for segment in segments.streamed(self.ledger, start, through):
            session = sessions.get(self.ledger, segment.session)
            if not wanted(session):
                continue
            state = advance.states[session.number] = self.state_of(session.number, advance)
            steps = self.timeline(state).feed(segment.facts, min(segment.written, now))
            advance.stretches.append(Stretch(session, segment.facts, steps))
            size += len(segment.facts)
            if size >= most_facts:
                advance.cursor = segment.number
                break
        if advance.cursor > start:
            return advance
        for number in timelines.due(self.ledger, self.name, now, FLUSHED_AT_ONCE):
            state = advance.states[number] = self.state_of(number, advance)
            steps = self.timeline(state).flush(now)
            advance.stretches.append(Stretch(sessions.get(self.ledger, number), [], steps))
        return advance if advance.stretches else None

    def commit(self, advance: Advance) -> None:
        with self.ledger.writing():
            timelines.save(self.ledger, self.name, advance.states)
            self.ledger.set(f"{self.name}_cursor", advance.cursor)
