"""Reports of delegated work, and the tree of sessions that their claims give."""

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from otel_pi.accounting.delegation.source import Marker
from otel_pi.accounting.delegation.tree import Claim, Link, Node, build_tree
from otel_pi.accounting.facts import Fact, Report
from otel_pi.ledger.database import Ledger

_decode_report = msgspec.msgpack.Decoder(Report).decode
_decode_marker = msgspec.msgpack.Decoder(Marker).decode


class Lead(NamedTuple):
    """A report that names something outside the roots."""

    session: int
    agent: str
    source: str
    follow: str
    key: int


def _insert(ledger: Ledger, session: int, facts: Iterable[Fact]) -> None:
    ledger.execute_many(
        # A report that an older session takes over keeps its old owner until the next relink.
        "INSERT INTO reports VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, ?) ON CONFLICT DO"
        " UPDATE SET session = ?2, group_name = ?5, claim = ?6, follow = ?7, report = ?10",
        [
            (r.key, session, r.at, r.source, r.group, r.claim, r.follow, r.subagent, r.via, packed)
            for r in facts
            if isinstance(r, Report) and (packed := msgspec.msgpack.encode(r))
        ],
    )


def add(ledger: Ledger, session: int, facts: Iterable[Fact]) -> None:
    _insert(ledger, session, facts)
    ledger.execute("UPDATE sessions SET unsettled = 1 WHERE number = ?", (session,))
    ledger.set("relink", 1)


def add_own(ledger: Ledger, session: int, found: Iterable[Report]) -> None:
    """Reports that claim no file, and so need no relink to find their owner."""
    _insert(ledger, session, found)
    ledger.execute(
        "UPDATE reports SET merged_group = group_name, owner = session"
        " WHERE owner IS NULL AND session = ?",
        (session,),
    )


def leads(ledger: Ledger, since: int) -> list[Lead]:
    """The first report that named each thing, if any named it from `since` on."""
    # With min(), SQLite takes the other columns from the row that has the minimum.
    rows = ledger.execute(
        "SELECT session, agent, reports.source, follow, key, min(at)"
        " FROM reports JOIN sessions ON number = session"
        " WHERE follow != '' AND at >= ? GROUP BY reports.source, follow",
        (since,),
    )
    return [Lead._make(row[:-1]) for row in rows]


def get(ledger: Ledger, key: int) -> Report | None:
    packed = ledger.one("SELECT report FROM reports WHERE key = ?", key)
    return _decode_report(packed) if packed else None


def groups_of(ledger: Ledger, owner: int) -> dict[str, list[Report]]:
    groups: dict[str, list[Report]] = defaultdict(list)
    query = "SELECT merged_group, report FROM reports WHERE owner = ?"
    for group, packed in ledger.execute(query, (owner,)):
        report = _decode_report(packed)
        # Merged groups may use one name for different runs.
        report.run = f"{report.group}\n{report.run}"
        groups[group].append(report)
    return groups


def relink(ledger: Ledger) -> None:
    """Build the tree afresh, and unsettle the sessions whose reckoning that changes."""
    paths: dict[int, list[str]] = defaultdict(list)
    for session, path in ledger.execute("SELECT session, path FROM files WHERE session"):
        paths[session].append(os.fsdecode(path))
    nodes, before = [], {}
    for number, session_id, cwd, started, named_parent, marker, *link in ledger.execute(
        "SELECT number, id, cwd, started, named_parent, marker, parent, root,"
        " source, subagent, member_of, claimant, via FROM sessions WHERE NOT forgotten"
    ):
        marker = marker and _decode_marker(marker)
        nodes.append(Node(number, session_id, cwd, started, named_parent, marker, paths[number]))
        before[number] = Link(*link)
    rows = ledger.execute(
        "SELECT key, merged_group, owner, at, session, group_name, claim, source, subagent, via"
        " FROM reports"
    ).fetchall()
    tree = build_tree(nodes, (Claim(*row[3:]) for row in rows))

    changed = {number: link for number, link in tree.links.items() if link != before[number]}
    ledger.execute_many(
        "UPDATE sessions SET parent = ?, root = ?, source = ?, subagent = ?, member_of = ?,"
        " claimant = ?, via = ?, unsettled = 1 WHERE number = ?",
        [(*link, number) for number, link in changed.items()],
    )
    moved = [(*tree.owners[row[5]], *row[:3]) for row in rows if tree.owners[row[5]] != row[1:3]]
    ledger.execute_many(
        "UPDATE reports SET merged_group = ?, owner = ? WHERE key = ?", [row[:3] for row in moved]
    )
    affected = {owner for row in moved for owner in (row[1], row[4])}
    affected.update(above for n in changed for above in (before[n].parent, before[n].claimant))
    ledger.execute_many(
        "UPDATE sessions SET unsettled = 1 WHERE number = ?", [(n,) for n in affected if n]
    )
