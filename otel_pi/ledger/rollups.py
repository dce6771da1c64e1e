"""Keep the `spend` and `activity` tables equal to the owned facts."""

from collections.abc import Sequence

from otel_pi.accounting.prices import CardLookup
from otel_pi.accounting.rollup import Rollup, roll_up
from otel_pi.accounting.spend import Spend
from otel_pi.ledger import segments
from otel_pi.ledger.database import Ledger

_SUMS = ("calls", "incomplete", "input", "output", "cache_read", "cache_write", "reasoning", "cost")
_ADD_SPEND = (
    f"INSERT INTO spend VALUES ({', '.join('?' * 19)}) ON CONFLICT DO UPDATE SET "
    + ", ".join(f"{column} = {column} + excluded.{column}" for column in _SUMS)
)
_ADD_ACTIVITY = (
    "INSERT INTO activity VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
    " calls = calls + excluded.calls, errors = errors + excluded.errors"
)
# Estimates stay out, since a report's own cost is compared with these sums.
REPORTABLE = (
    "total(input), total(output), total(cache_read), total(cache_write),"
    " total(cost * (pricing = 'reported'))"
)


def add(ledger: Ledger, session: int, rollup: Rollup) -> None:
    ledger.execute_many(_ADD_SPEND, [(session, *row) for row in rollup.spend])
    ledger.execute_many(_ADD_ACTIVITY, [(session, *row) for row in rollup.activity])


def rebuild(ledger: Ledger, session: int, card_for: CardLookup) -> None:
    ledger.execute("DELETE FROM spend WHERE session = ?", (session,))
    ledger.execute("DELETE FROM activity WHERE session = ?", (session,))
    add(ledger, session, roll_up(segments.owned_facts(ledger, session), card_for))


def as_spend(sums: Sequence[float]) -> Spend:
    plain, output, read, write, cost = sums
    return Spend(int(plain), int(output), int(read), int(write), cost)
