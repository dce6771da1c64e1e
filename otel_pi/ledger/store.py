"""Add facts to a session, unless they are copies of facts that the ledger has."""

from collections import defaultdict
from typing import NamedTuple

from otel_pi.accounting.facts import Fact
from otel_pi.accounting.ownership import Holder, Seniority, place, remembered
from otel_pi.accounting.prices import CardLookup
from otel_pi.accounting.rollup import roll_up
from otel_pi.ledger import meta, pending, rollups, seen, segments, statements
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.packing import PackedFacts, decompress_facts, hour_of, pack


class Forgotten(NamedTuple):
    sessions: set[int]
    # Everything before this time.
    before: int


def store(
    ledger: Ledger, session: int, packed: PackedFacts, written: int, card_for: CardLookup
) -> None:
    """`written` is when the facts' file last changed."""
    held = seen.record(ledger, session, packed.keys_by_hour)
    gone = forgotten(ledger)
    if not held and session not in gone.sessions and packed.first_at >= gone.before:
        _keep(ledger, session, packed, written, card_for, streamed=True)
        return

    holders = {holder: Holder(_seniority(ledger, holder), keys) for holder, keys in held.items()}
    facts = decompress_facts(packed.facts)
    placed, taken = place(facts, _seniority(ledger, session), holders), set[int]()
    for giver, wanted in placed.taken_over.items():
        taken |= _take_over(ledger, giver, session, wanted, card_for)
    if session in gone.sessions:
        for giver in placed.taken_over:
            segments.revise(ledger, giver, lambda fact: None if fact.key in taken else fact)
        return
    # The stream already has those that were taken over, under the session that gave them up.
    for part, streamed in (([f for f in facts if f.key in taken], False), (placed.new, True)):
        if kept := list(remembered(part, gone.before)):
            _keep(ledger, session, pack(kept), written, card_for, streamed)


def forgotten(ledger: Ledger) -> Forgotten:
    if "forgotten" not in ledger.caches:
        numbers = ledger.column("SELECT number FROM sessions WHERE forgotten")
        ledger.caches["forgotten"] = Forgotten(set(numbers), meta.read(ledger).forgotten_before)
    found: Forgotten = ledger.caches["forgotten"]
    return found


def _seniority(ledger: Ledger, session: int) -> Seniority:
    query = "SELECT started, named_parent != '', id, cwd FROM sessions WHERE number = ?"
    return Seniority(*ledger.execute(query, (session,)).fetchone())


def _take_over(
    ledger: Ledger, giver: int, taker: int, facts: list[Fact], card_for: CardLookup
) -> set[int]:
    """Returns the keys that the giver still had. Forgotten ones stay forgotten."""
    taken = segments.disown(ledger, giver, {fact.key for fact in facts})
    by_hour: dict[int, set[int]] = defaultdict(set)
    for fact in facts:
        if fact.key in taken:
            by_hour[hour_of(fact)].add(fact.key)
    for hour, moved in by_hour.items():
        seen.transfer(ledger, hour, moved, giver, taker)
    rollups.rebuild(ledger, giver, card_for)
    pending.relink(ledger, [giver])
    pending.unsettle(ledger, [giver])
    return taken


def _keep(
    ledger: Ledger,
    session: int,
    packed: PackedFacts,
    written: int,
    card_for: CardLookup,
    streamed: bool,
) -> None:
    segments.add(ledger, session, packed, written, streamed=streamed)
    rollups.add(ledger, session, packed.rollup or roll_up(decompress_facts(packed.facts), card_for))
    pending.unsettle(ledger, [session])
    if packed.statements:
        statements.add(ledger, session, packed.statements)
