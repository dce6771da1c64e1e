"""End a catch-up: reconcile reports with child files, and open the stream to its readers.

Readers stop at the last settled segment. Until then a call can still be netted against a report
that was streamed before the child's file turned up, so that no counter has to fall.
"""

from collections.abc import Iterable
from functools import partial
from itertools import chain

import msgspec

from otel_pi import limits
from otel_pi.accounting.delegation.reconcile import Child, reconcile
from otel_pi.accounting.delegation.sources.spooled import NO_SESSION, SHELL
from otel_pi.accounting.delegation.spools import beyond_spools
from otel_pi.accounting.facts import ASSISTANT, Call, identity
from otel_pi.accounting.prices import CardLookup
from otel_pi.accounting.rollup import roll_up
from otel_pi.accounting.spend import NOTHING, Spend, total
from otel_pi.ledger import relink, reports, rollups, segments, spools
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.packing import make_parcel

# What each session delegated through a source, for those whose whole subtree is reconciled.
_Below = dict[tuple[int, str], Spend]


class UnreadChildrenError(Exception):
    """A report exceeds child files that may have more by now. Nothing was changed."""


def settled_through(ledger: Ledger) -> int:
    return int(ledger.get("settled", 0))


def is_settled(ledger: Ledger) -> bool:
    with ledger.reading():
        return not (
            relink.is_requested(ledger) or ledger.one("SELECT 1 FROM sessions WHERE unsettled")
        )


def settle(ledger: Ledger, card_for: CardLookup, scanned_at: int = limits.LATEST_MS) -> None:
    """`scanned_at` is a time up to which all that was written to any file is known to be read."""
    if is_settled(ledger):
        return
    with ledger.writing():
        relink.relink(ledger)
        owners = _owners_deepest_first(ledger)
        before = {
            owner: spools.reopen_calls(ledger, owner, settled_through(ledger), card_for)
            + segments.take_derived(ledger, owner)
            for owner in owners
        }
        below: _Below = {}
        after = {owner: _reconcile(ledger, owner, card_for, below) for owner in owners}
        # Compared across owners, since a report moves when an older session turns out to hold it.
        old = {call.key: call.spend for calls in before.values() for call in calls}
        new = {call.key: call.spend for calls in after.values() for call in calls}
        for owner in owners:
            fallen = total(call.spend.beyond(new.get(call.key, NOTHING)) for call in before[owner])
            _stream_rises(ledger, owner, after[owner], old, scanned_at)
            _apply_prepaid(ledger, owner, fallen)
        ledger.execute("UPDATE sessions SET unsettled = 0 WHERE unsettled")
        ledger.set("settled", segments.last_number(ledger))


def _owners_deepest_first(ledger: Ledger) -> list[int]:
    """The sessions with reports that an unsettled session may bear on."""
    owners = ledger.column(
        """
        WITH RECURSIVE above (number) AS (
            SELECT number FROM sessions WHERE unsettled
            UNION SELECT parent FROM above JOIN sessions USING (number) WHERE parent
            UNION SELECT claimant FROM above JOIN sessions USING (number) WHERE claimant
        )
        SELECT number FROM above
        WHERE EXISTS (SELECT 1 FROM reports WHERE owner = above.number)
           OR EXISTS (SELECT 1 FROM segments WHERE session = above.number AND derived)
           OR EXISTS (SELECT 1 FROM sessions WHERE parent = above.number AND source = ?)
        """,
        NO_SESSION,
    )

    depths: dict[int | None, int] = {None: 0}

    def depth(session: int | None) -> int:
        trail = []
        while session not in depths:
            trail.append(session)
            session = ledger.one("SELECT parent FROM sessions WHERE number = ?", session)
        for member in reversed(trail):
            depths[member], session = depths[session] + 1, member
        return depths[session]

    return sorted(owners, key=depth, reverse=True)


def _children(ledger: Ledger, owner: int) -> list[tuple[int, str, str]]:
    return ledger.execute(
        "SELECT number, source, iif(claimant = ?1, member_of, '') FROM sessions"
        " WHERE (parent = ?1 OR claimant = ?1) AND NOT forgotten",
        (owner,),
    ).fetchall()


def _sum(ledger: Ledger, session: int, condition: str, *parameters: object) -> Spend:
    query = f"SELECT {rollups.REPORTABLE} FROM spend WHERE session = ? AND {condition}"
    return rollups.as_spend(ledger.execute(query, (session, *parameters)).fetchone())


def _replies_of_children(ledger: Ledger, owner: int) -> dict[tuple[int, bool], Spend]:
    """By child, and by whether they failed."""
    rows = ledger.execute(
        f"SELECT session, failed, {rollups.REPORTABLE} FROM spend WHERE kind = ?2 AND session IN"
        " (SELECT number FROM sessions WHERE parent = ?1 OR claimant = ?1) GROUP BY 1, 2",
        (owner, ASSISTANT),
    )
    return {row[:2]: rollups.as_spend(row[2:]) for row in rows}


def _below(ledger: Ledger, owner: int, session: int, source: str, known: _Below) -> Spend:
    """All that a session delegated through one source, at any depth."""
    spend, generation = NOTHING, [session]
    query = "SELECT number FROM sessions WHERE parent = ? AND source = ?"
    while generation:
        spend += total(known[n, source] for n in generation if (n, source) in known)
        generation = [n for n in generation if (n, source) not in known]
        spend += total(_sum(ledger, n, "derived AND source = ?", source) for n in generation)
        generation = [child for n in generation for child in ledger.column(query, n, source)]
        spend += total(_sum(ledger, child, "kind = ?", ASSISTANT) for child in generation)
    if ledger.one("SELECT parent FROM sessions WHERE number = ?", session) == owner:
        known[session, source] = spend
    return spend


def _reconcile(ledger: Ledger, owner: int, card_for: CardLookup, below: _Below) -> list[Call]:
    replies = _replies_of_children(ledger, owner)
    children = [
        Child(
            source,
            group,
            replies.get((child, False), NOTHING),
            replies.get((child, True), NOTHING),
            partial(_below, ledger, owner, child, source, below),
        )
        for child, source, group in _children(ledger, owner)
        if source not in (NO_SESSION, SHELL)
    ]
    groups = reports.groups_of(ledger, owner)
    calls = reconcile(groups, children, ledger.get("forgotten_before", 0))
    if calls and (spooled := spools.spools_of(ledger, owner)):
        calls = beyond_spools(calls, list(chain.from_iterable(groups.values())), spooled)
    ledger.execute("DELETE FROM spend WHERE session = ? AND derived", (owner,))
    if calls:
        segments.add(ledger, owner, make_parcel(calls), 0, streamed=False, derived=True)
        rollups.add(ledger, owner, roll_up(calls, card_for))
    return calls


def _stream_rises(
    ledger: Ledger, owner: int, calls: Iterable[Call], old: dict[int, Spend], scanned_at: int
) -> None:
    rises = []
    for call in calls:
        if rise := call.spend.beyond(old.get(call.key, NOTHING)):
            if (
                call.at > scanned_at
                and (report := reports.get(ledger, call.key))
                and report.has_files
            ):
                raise UnreadChildrenError
            rises.append(call.with_spend(rise))
            rises[-1].key = identity(call.key, call.spend)
    if rises:
        segments.add(ledger, owner, make_parcel(rises), 0, owned=False)


def _apply_prepaid(ledger: Ledger, owner: int, fallen: Spend) -> None:
    """Net what the stream holds too much of against the calls that are about to join it."""
    stored = ledger.one("SELECT prepaid FROM sessions WHERE number = ?", owner)
    prepaid = fallen + (msgspec.msgpack.decode(stored, type=Spend) if stored else NOTHING)
    if not prepaid:
        return
    family, spooled = [owner], set()
    for member in family:
        for child, source, _ in _children(ledger, member):
            # A child that no extension started is covered by no report.
            if source not in ("", SHELL) and child not in family:
                family.append(child)
                spooled.update([child] if source == NO_SESSION else [])
    unsettled = settled_through(ledger), segments.last_number(ledger)
    for session in family:
        for segment in list(segments.streamed(ledger, *unsettled, session)):
            left = {}
            for call in segment.facts:
                if not (prepaid and isinstance(call, Call)):
                    continue
                is_reply = call.kind == ASSISTANT and session != owner
                if call.derived or is_reply or (call.via and session in spooled):
                    left[call.key] = call.spend.beyond(prepaid)
                    prepaid = prepaid.beyond(call.spend)
            if left:
                segments.net(ledger, segment.number, left)
    packed = msgspec.msgpack.encode(prepaid) if prepaid else None
    ledger.execute("UPDATE sessions SET prepaid = ? WHERE number = ?", (packed, owner))
