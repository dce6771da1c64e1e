"""A root's subagents: those with a file, and those known only from reports."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from otel_pi.accounting.facts import DELEGATED_KINDS, Call
from otel_pi.accounting.prices import price
from otel_pi.ledger import rates, segments
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.sessions import Session
from otel_pi.ledger.totals import Period, Totals, totals_by


class Member(NamedTuple):
    """A subagent with its own cost alone, so that a root's members add up to its delegated cost."""

    depth: int
    session: Session | None
    agent: str
    model: str
    source: str
    totals: Totals


class Family:
    def __init__(
        self, ledger: Ledger, known: Iterable[Session], period: Period, subscriptions: Sequence[str]
    ) -> None:
        self._ledger, self._period, self._subscriptions = ledger, period, subscriptions
        self._children: dict[int | None, list[Session]] = defaultdict(list)
        for session in sorted(known, key=lambda session: session.started):
            self._children[session.parent].append(session)
        self._own: dict[int, Totals] = defaultdict(Totals)
        self._reporting: set[int] = set()
        grouped = totals_by(ledger, ("session", "kind"), period, subscriptions)
        for (number, kind), totals in grouped.items():
            if kind in DELEGATED_KINDS:
                self._reporting.add(number)
            else:
                self._own[number] += totals

    def below(self, root: int) -> Iterator[Member]:
        """Depth first."""
        stack: list[tuple[Session | None, int, int]] = [(None, root, 0)]
        while stack:
            session, number, depth = stack.pop()
            if session:
                about = session.subagent, session.model, session.source
                yield Member(depth, session, *about, self._own[number])
            if number in self._reporting:
                yield from self._reported(number, depth + 1)
            stack += [(c, c.number, depth + 1) for c in reversed(self._children[number])]

    def _reported(self, session: int, depth: int) -> Iterator[Member]:
        found: dict[tuple[int, str, str, str], Totals] = defaultdict(Totals)
        since, until = self._period
        for call in segments.owned_facts(self._ledger, session):
            if isinstance(call, Call) and call.kind in DELEGATED_KINDS and since <= call.at < until:
                # Each poll of a running subagent leaves a call, and all hang under its launch.
                child = call.via if call.derived else call.key
                found[child, call.subagent, call.model, call.source or call.tool] += self._sum(call)
        for (_, agent, model, source), totals in found.items():
            yield Member(depth, None, agent, model, source, totals)

    def _sum(self, call: Call) -> Totals:
        pricing, cost = price(call, rates.lookup(self._ledger))
        return Totals(
            calls=1,
            unpriced_calls=int(pricing == "unpriced"),
            incomplete_calls=int(call.incomplete),
            **call.spend.by_type(),
            reasoning=min(call.reasoning or 0, call.output),
            cost=cost,
            estimated=cost * (pricing == "estimated"),
            subscription=cost * (call.provider in self._subscriptions),
            delegated=cost,
        )
