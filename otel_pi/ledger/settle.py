"""End a catch-up: reconcile statements with child files, and open the stream to its readers.

Say a parent has just stated that its subagent cost $3, and the child's file holds $2.

1. `relink` finds that the file belongs to that parent. Usage that a parent appended without
   naming the child is matched by its figures, and withdrawn.
2. What the parent's statements added until now, say $0.50, is taken out of the owned view.
3. `reconcile` works out that they add $1 beyond the file, and that goes in instead.
4. `corrections` compares the two, and the rise of $0.50 joins the stream. Had the figure fallen,
   the difference would be netted against the child's calls that readers have yet to see.
5. `meta.settled` moves to the last segment, and only now do the readers see any of this.

Children come before their parents, since a statement may include what its child delegated.
"""

from collections.abc import Iterable
from functools import partial
from itertools import chain

import msgspec

from otel_pi import limits
from otel_pi.accounting.corrections import Rise, corrections, could_be_prepaid, net
from otel_pi.accounting.delegation import appended
from otel_pi.accounting.delegation.reconcile import ChildSpend, reconcile
from otel_pi.accounting.delegation.sources import unrecorded
from otel_pi.accounting.delegation.sources.spooled import NO_SESSION, SHELL
from otel_pi.accounting.delegation.spools import beyond_spools
from otel_pi.accounting.facts import ASSISTANT, Call
from otel_pi.accounting.prices import Tariff
from otel_pi.accounting.rollup import roll_up
from otel_pi.accounting.spend import NOTHING, Spend, total
from otel_pi.ledger import (
    meta,
    pending,
    relink,
    repositories,
    rollups,
    segments,
    spools,
    statements,
)
from otel_pi.ledger.appended import withdraw_repeats
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.packing import pack

# What each session delegated through a source, for those whose whole subtree is reconciled.
_Below = dict[tuple[int, str], Spend]


class UnreadChildrenError(Exception):
    """A statement exceeds child files that may have more by now. Nothing was changed."""


def settled_through(ledger: Ledger) -> int:
    return meta.read(ledger).settled


def settle(
    ledger: Ledger, tariff: Tariff, scanned_at: int = limits.LATEST_MS, is_all_new: bool = False
) -> None:
    """`scanned_at` is a time up to which all that was written to any file is known to be read."""
    if pending.is_settled(ledger):
        return
    with ledger.writing():
        repositories.name_projects(ledger)
        relink.relink(ledger)
        settled = settled_through(ledger)
        if withdrawn := withdraw_repeats(ledger, settled, is_all_new, tariff):
            relink.relink(ledger)
        owners = _owners_deepest_first(ledger, withdrawn)
        before = {
            owner: withdrawn.get(owner, [])
            + spools.reopen_calls(ledger, owner, settled, tariff)
            + segments.take_derived(ledger, owner)
            for owner in owners
        }
        below: _Below = {}
        after = {owner: _reconcile(ledger, owner, tariff, below) for owner in owners}
        for owner, (rises, fallen) in corrections(before, after).items():
            _stream_rises(ledger, owner, rises, scanned_at)
            _apply_prepaid(ledger, owner, fallen)
        ledger.execute("UPDATE sessions SET unsettled = 0 WHERE unsettled")
        with meta.changing(ledger) as values:
            values.settled = segments.last_number(ledger)


def _owners_deepest_first(ledger: Ledger, more: Iterable[int]) -> list[int]:
    """The sessions with statements that an unsettled session may bear on."""
    owners = ledger.column(
        """
        WITH RECURSIVE above (number) AS (
            SELECT number FROM sessions WHERE unsettled
            UNION SELECT parent FROM above JOIN sessions USING (number) WHERE parent
            UNION SELECT claimant FROM above JOIN sessions USING (number) WHERE claimant
        )
        SELECT number FROM above
        WHERE EXISTS (SELECT 1 FROM statements WHERE owner = above.number)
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

    return sorted(dict.fromkeys([*owners, *more]), key=depth, reverse=True)


def _children(ledger: Ledger, owner: int) -> list[tuple[int, str, str]]:
    return ledger.execute(
        "SELECT number, source, iif(claimant = ?1, member_of, '') FROM sessions"
        " WHERE (parent = ?1 OR claimant = ?1) AND NOT forgotten",
        (owner,),
    ).fetchall()


def _sum(ledger: Ledger, session: int, condition: str, *parameters: object) -> Spend:
    query = f"SELECT {rollups.RECORDED_SPEND} FROM spend WHERE session = ? AND {condition}"
    return rollups.as_spend(ledger.execute(query, (session, *parameters)).fetchone())


def _replies_of_children(ledger: Ledger, owner: int) -> dict[tuple[int, bool], Spend]:
    """By child, and by whether they failed."""
    rows = ledger.execute(
        f"SELECT session, failed, {rollups.RECORDED_SPEND} FROM spend WHERE kind = ?2"
        " AND session IN (SELECT number FROM sessions WHERE parent = ?1 OR claimant = ?1)"
        " GROUP BY session, failed",
        (owner, ASSISTANT),
    )
    return {(child, failed): rollups.as_spend(sums) for child, failed, *sums in rows}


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


def _has_unnamed_work(ledger: Ledger, owner: int) -> bool:
    """A child or a figure that no known extension accounts for is that of an unknown one."""
    query = f"""
        SELECT 1 FROM sessions WHERE parent = ?1 AND (claimant IS NULL OR source = ?2)
        UNION ALL SELECT 1 FROM spend WHERE session = ?1 AND {rollups.IS_ANONYMOUS} LIMIT 1
    """
    return bool(ledger.one(query, owner, appended.SOURCE))


def _reconcile(ledger: Ledger, owner: int, tariff: Tariff, below: _Below) -> list[Call]:
    replies = _replies_of_children(ledger, owner)
    children = [
        ChildSpend(
            source,
            group,
            replies.get((child, False), NOTHING),
            replies.get((child, True), NOTHING),
            partial(_below, ledger, owner, child, source, below),
        )
        for child, source, group in _children(ledger, owner)
        if source not in (NO_SESSION, SHELL)
    ]
    groups = statements.groups_of(ledger, owner)
    is_unrecorded = any(of[0].source == unrecorded.NAME for of in groups.values())
    if is_unrecorded and _has_unnamed_work(ledger, owner):
        groups = {name: of for name, of in groups.items() if of[0].source != unrecorded.NAME}
    calls = reconcile(groups, children, meta.read(ledger).forgotten_before)
    if calls and (spooled := spools.spools_of(ledger, owner)):
        calls = beyond_spools(calls, list(chain.from_iterable(groups.values())), spooled)
    ledger.execute("DELETE FROM spend WHERE session = ? AND derived", (owner,))
    if calls:
        segments.add(ledger, owner, pack(calls), 0, streamed=False, derived=True)
        rollups.add(ledger, owner, roll_up(calls, tariff))
    return calls


def _stream_rises(ledger: Ledger, owner: int, rises: list[Rise], scanned_at: int) -> None:
    for key, call in rises:
        statement = statements.get(ledger, key) if call.at > scanned_at else None
        if statement and statement.has_files:
            raise UnreadChildrenError
    if rises:
        segments.add(ledger, owner, pack([rise.call for rise in rises]), 0, owned=False)


def _apply_prepaid(ledger: Ledger, owner: int, fallen: Spend) -> None:
    """Net what the stream holds too much of against the calls that are about to join it."""
    stored = ledger.one("SELECT prepaid FROM sessions WHERE number = ?", owner)
    prepaid = fallen + (msgspec.msgpack.decode(stored, type=Spend) if stored else NOTHING)
    if not prepaid:
        return
    family, spooled = [owner], set()
    for member in family:
        for child, source, _ in _children(ledger, member):
            # A child that no extension started is covered by no statement.
            if source not in ("", SHELL) and child not in family:
                family.append(child)
                spooled.update([child] if source == NO_SESSION else [])
    unsettled = settled_through(ledger), segments.last_number(ledger)
    for session in family:
        for segment in list(segments.streamed(ledger, *unsettled, session)):
            place = session != owner, session in spooled
            calls = (f for f in segment.facts if type(f) is Call and could_be_prepaid(f, *place))
            left, prepaid = net(calls, prepaid)
            if left:
                segments.net(ledger, segment.number, left)
    packed = msgspec.msgpack.encode(prepaid) if prepaid else None
    ledger.execute("UPDATE sessions SET prepaid = ? WHERE number = ?", (packed, owner))
