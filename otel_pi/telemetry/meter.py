"""Advance the lifetime counters and histograms over the facts that they have not seen."""

from collections import defaultdict

from otel_pi.accounting.facts import Call
from otel_pi.accounting.spend import DOLLAR_PLACES
from otel_pi.accounting.timeline import State, WindowLookup
from otel_pi.ledger import rates, segments, series, sessions, timelines
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.series import METER, Labels, Series
from otel_pi.ledger.settle import is_settled, settled_through
from otel_pi.ledger.totals import totals_by
from otel_pi.settings import Settings
from otel_pi.telemetry.catalogue.runs import count_steps
from otel_pi.telemetry.catalogue.usage import COST, SESSIONS, count_facts
from otel_pi.telemetry.increments import Increments
from otel_pi.telemetry.labels import OTHER, Slots
from otel_pi.telemetry.stream import Advance, StreamReader

FACTS_PER_COMMIT = 20_000


def unmetered(ledger: Ledger) -> int:
    """How many facts the counters have yet to see."""
    with ledger.reading():
        return segments.count_streamed(ledger, ledger.get(f"{METER}_cursor", 0))


class Meter:
    def __init__(self, ledger: Ledger, settings: Settings, window_of: WindowLookup) -> None:
        self._ledger = ledger
        self._stream = StreamReader(ledger, METER, window_of, settings.anomalies)
        self._slots = Slots(ledger, settings.label_limit, may_take=True)
        self._top_n = settings.attribution_top_n

    def advance(self, now: int) -> bool:
        """False if the counters have yet to be built and another process is still catching up."""
        if self._stream.cursor is None and not self._build(now):
            return False
        while self._has_work(now):
            with self._ledger.writing():
                if self._stream.cursor is None:
                    return False
                increments = Increments()
                advance = self._stream.read(settled_through(self._ledger), now, FACTS_PER_COMMIT)
                for session, facts, steps in advance.stretches if advance else ():
                    count_facts(increments, session, facts, rates.lookup(self._ledger))
                    count_steps(increments, session, steps)
                self._commit(increments, advance, self._ledger.get("metered_sessions", 0))
        return True

    def _has_work(self, now: int) -> bool:
        ledger = self._ledger
        with ledger.reading():
            return bool(
                settled_through(ledger) > (self._stream.cursor or 0)
                or sessions.last_number(ledger) > ledger.get("metered_sessions", 0)
                or ledger.get("repriced")
                or timelines.due(ledger, METER, now, 1)
            )

    def _build(self, now: int) -> bool:
        """Count history from the owned view, which has the best labels, and block no writer."""
        ledger, increments = self._ledger, Increments()
        with ledger.reading():
            if not is_settled(ledger):
                return False
            since, advance = ledger.get("counting_since"), Advance(settled_through(ledger))
            recent = list(series.recent_values(ledger))
            for session in reversed(sessions.latest_first(ledger)):
                state = advance.states[session.number] = State()
                timeline = self._stream.timeline(state)
                for segment in segments.owned(ledger, session.number):
                    facts = segment.facts
                    if segment.derived:
                        # A report that lacks a figure may yet get one, so it is no call to count.
                        facts = [fact for fact in facts if isinstance(fact, Call) and fact.spend]
                    count_facts(increments, session, facts, rates.lookup(ledger))
                    count_steps(
                        increments, session, timeline.feed(facts, min(segment.written, now))
                    )
                if state.due is not None and state.due <= now:
                    count_steps(increments, session, timeline.flush(now))
        with ledger.writing():
            if self._stream.cursor is None and ledger.get("counting_since") == since:
                for pool, value in recent:
                    self._slots.slot(pool, value)
                self._commit(increments, advance, metered_sessions=0)
            return self._stream.cursor is not None

    def _commit(
        self, increments: Increments, advance: Advance | None, metered_sessions: int
    ) -> None:
        ledger = self._ledger
        for session in sessions.newer_than(ledger, metered_sessions):
            increments.count(SESSIONS, (session.agent, session.project))
        ledger.set("metered_sessions", sessions.last_number(ledger))
        series.add(ledger, increments.fitted(self._slots, self._top_n))
        if increments.has_estimates or ledger.get("repriced"):
            self._raise_estimates()
            ledger.set("repriced", 0)
        if advance:
            self._stream.commit(advance)

    def _raise_estimates(self) -> None:
        """Rates can fall and a counter cannot, so each model keeps its high-water mark."""
        current: dict[Labels, float] = defaultdict(float)
        dimensions = COST.labels
        for labels, totals in totals_by(self._ledger, dimensions).items():
            if labels[-1] == "estimated":
                current[self._slots.fit(COST, labels)] += totals.cost
        counted = series.load(self._ledger, COST.name)
        model_of = slice(dimensions.index("provider"), dimensions.index("model") + 1)
        short: dict[Labels, float] = defaultdict(float)
        for labels, cost in current.items():
            short[labels[model_of]] += cost
        for labels, known in counted.items():
            if labels[-1] == "estimated":
                short[labels[model_of]] -= known.value
        _credit_folded(short)
        rises = {}
        for labels, cost in current.items():
            gap = cost - counted.get(labels, Series()).value
            rise = max(round(min(gap, short[labels[model_of]]), DOLLAR_PLACES), 0)
            short[labels[model_of]] -= rise
            if rise or labels not in counted:
                rises[COST.name, labels] = Series(rise)
        series.add(self._ledger, rises)


def _credit_folded(short: dict[Labels, float]) -> None:
    """A model that gets a slot once the limit is raised has its past counted under `_other`."""
    for provider, model in list(short):
        for folded in ((provider, OTHER), (OTHER, model), (OTHER, OTHER)):
            if (credit := min(short[provider, model], -short.get(folded, 0))) > 0:
                short[provider, model] -= credit
                short[folded] += credit
