"""Add facts to a session, unless they are copies of facts that the ledger has."""

from collections import defaultdict

from otel_pi.accounting.facts import Fact, Report
from otel_pi.accounting.prices import CardLookup
from otel_pi.accounting.rollup import roll_up
from otel_pi.ledger import relink, reports, rollups, seen, segments
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.packing import Parcel, hour_of, make_parcel, unpack_facts


def store(ledger: Ledger, session: int, parcel: Parcel, written: int, card_for: CardLookup) -> None:
    owners = seen.record(ledger, session, parcel.keys_by_hour)
    forgotten_sessions, cutoff = _forgotten(ledger)
    forgotten = session in forgotten_sessions
    if not owners and not forgotten and parcel.first_at >= cutoff:
        _keep(ledger, session, parcel, written, card_for, streamed=True)
        return

    facts = unpack_facts(parcel.facts)
    repeated: set[int] = set().union(*owners.values())
    taken: set[int] = set()
    for owner, keys in owners.items():
        if _seniority(ledger, session) < _seniority(ledger, owner):
            taken |= _take_over(
                ledger, owner, session, [f for f in facts if f.key in keys], card_for
            )
    if forgotten:
        return
    if adopted := [fact for fact in facts if fact.key in taken]:
        _keep(ledger, session, make_parcel(adopted), written, card_for, streamed=False)
    # An old report stays, as the base from which its run's later totals rise.
    if new := [f for f in facts if f.key not in repeated and (f.at >= cutoff or type(f) is Report)]:
        _keep(ledger, session, make_parcel(new), written, card_for, streamed=True)


def _forgotten(ledger: Ledger) -> tuple[set[int], int]:
    """The sessions that are forgotten, and the time before which everything is."""
    if "forgotten" not in ledger.caches:
        numbers = ledger.column("SELECT number FROM sessions WHERE forgotten")
        ledger.caches["forgotten"] = set(numbers), ledger.get("forgotten_before", 0)
    found: tuple[set[int], int] = ledger.caches["forgotten"]
    return found


def _seniority(ledger: Ledger, session: int) -> tuple[int, bool, str, str]:
    """Of the sessions that hold a fact, the one with the oldest header owns it."""
    query = "SELECT started, named_parent != '', id, cwd FROM sessions WHERE number = ?"
    row: tuple[int, bool, str, str] = ledger.execute(query, (session,)).fetchone()
    return row


def _take_over(
    ledger: Ledger, giver: int, taker: int, facts: list[Fact], card_for: CardLookup
) -> set[int]:
    """The copy was read before the original. Forgotten facts stay forgotten."""
    taken = segments.disown(ledger, giver, {fact.key for fact in facts})
    by_hour: dict[int, set[int]] = defaultdict(set)
    for fact in facts:
        if fact.key in taken:
            by_hour[hour_of(fact)].add(fact.key)
    for hour, keys in by_hour.items():
        seen.transfer(ledger, hour, keys, giver, taker)
    rollups.rebuild(ledger, giver, card_for)
    relink.request(ledger, [giver])
    ledger.execute("UPDATE sessions SET unsettled = 1 WHERE number = ?", (giver,))
    return taken


def _keep(
    ledger: Ledger, session: int, parcel: Parcel, written: int, card_for: CardLookup, streamed: bool
) -> None:
    segments.add(ledger, session, parcel, written, streamed=streamed)
    rollups.add(ledger, session, parcel.rollup or roll_up(unpack_facts(parcel.facts), card_for))
    if parcel.reports:
        reports.add(ledger, session, parcel.reports)
