"""Keep each session's place in the tree up to date.

After a small change only the sessions that it can bear on are looked at, so that one more subagent
costs the same however long the history is.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from otel_pi.accounting.delegation.tree import Claim, Link, Node, build_tree, ties
from otel_pi.accounting.facts import identity
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.packing import unpack_marker

# With more changes than this, building the whole tree is the quicker way.
FEW = 100

_NEIGHBOURS = """
    SELECT parent FROM sessions WHERE number = ?1
    UNION SELECT claimant FROM sessions WHERE number = ?1
    UNION SELECT number FROM sessions WHERE parent = ?1
    UNION SELECT number FROM sessions WHERE claimant = ?1
    UNION SELECT session FROM reports WHERE owner = ?1
    UNION SELECT other.session FROM ties own JOIN ties other
        ON other.mark = own.mark AND other.sought = NOT own.sought WHERE own.session = ?1
"""


class _Part(NamedTuple):
    nodes: list[Node]
    links: dict[int, Link]
    # Each report's key, merged group and owner, and then its claim.
    reports: list[tuple[Any, ...]]

    @property
    def claims(self) -> Iterator[Claim]:
        return (Claim._make(row[3:]) for row in self.reports)


def request(ledger: Ledger, sessions: Iterable[int | None]) -> None:
    """Note sessions of which something has changed that bears on the tree."""
    ledger.execute_many("INSERT OR IGNORE INTO relinks VALUES (?)", [(n,) for n in sessions if n])


def is_requested(ledger: Ledger) -> bool:
    return bool(ledger.one("SELECT 1 FROM relinks"))


def relink(ledger: Ledger) -> None:
    """Place the sessions anew, and unsettle those whose reckoning that changes."""
    changed = ledger.column("SELECT session FROM relinks LIMIT ?", FEW + 1)
    ledger.execute("DELETE FROM relinks")
    if len(changed) > FEW:
        ledger.set("ties_are_stale", 1)
        _rebuild(ledger, _load(ledger, None))
    elif changed:
        _index(ledger, None if ledger.get("ties_are_stale") else changed)
        _rebuild(ledger, _load(ledger, _connected(ledger, changed)))


def _among(column: str, numbers: Collection[int] | None) -> tuple[str, tuple[str, ...]]:
    if numbers is None:
        return column, ()
    listed = msgspec.json.encode(numbers).decode()
    return f"{column} IN (SELECT value FROM json_each(?))", (listed,)


def _load(ledger: Ledger, numbers: Collection[int] | None) -> _Part:
    where, given = _among("session", numbers)
    paths: dict[int, list[str]] = defaultdict(list)
    for session, path in ledger.execute(f"SELECT session, path FROM files WHERE {where}", given):
        paths[session].append(os.fsdecode(path))
    reports = ledger.execute(
        "SELECT key, coalesce(merged_group, group_name), owner,"
        f" at, session, group_name, claim, source, subagent, via FROM reports WHERE {where}",
        given,
    )
    part = _Part([], {}, reports.fetchall())
    where, given = _among("number", numbers)
    for number, session_id, cwd, started, named, marker, *link in ledger.execute(
        "SELECT number, id, cwd, started, named_parent, marker, parent, root, source, subagent,"
        f" member_of, claimant, via FROM sessions WHERE NOT forgotten AND {where}",
        given,
    ):
        marker = marker and unpack_marker(marker)
        part.nodes.append(Node(number, session_id, cwd, started, named, marker, paths[number]))
        part.links[number] = Link._make(link)
    return part


def _index(ledger: Ledger, numbers: Collection[int] | None) -> None:
    where, given = _among("session", numbers)
    ledger.execute(f"DELETE FROM ties WHERE {where}", given)
    part = _load(ledger, numbers)
    rows = {(identity(mark), sought, n) for mark, sought, n in ties(part.nodes, part.claims)}
    ledger.execute_many("INSERT INTO ties VALUES (?, ?, ?)", sorted(rows))
    ledger.set("ties_are_stale", 0)


def _connected(ledger: Ledger, changed: list[int]) -> set[int]:
    """All sessions that are tied to these, or were until now."""
    found, queue = set(changed), list(changed)
    searched: set[bytes] = set()
    for session in queue:
        near = ledger.column(_NEIGHBOURS, session)
        for path in ledger.column("SELECT path FROM files WHERE session = ?", session):
            near += _nested_with(ledger, path, searched)
        queue += (number for number in set(near) - found if number)
        found.update(filter(None, near))
    return found


def _nested_with(ledger: Ledger, path: bytes, searched: set[bytes]) -> Iterator[int]:
    """The sessions in the folder named after this file, and those after which its folders are."""
    inside = path.removesuffix(b".jsonl") + os.fsencode(os.sep)
    query = "SELECT session FROM files WHERE path > ? AND path < ?"
    yield from ledger.column(query, inside, inside[:-1] + bytes([inside[-1] + 1]))
    while (path := os.path.dirname(path)) not in searched:
        searched.add(path)
        yield from ledger.column("SELECT session FROM files WHERE path = ?", path + b".jsonl")


def _rebuild(ledger: Ledger, part: _Part) -> None:
    tree, before = build_tree(part.nodes, part.claims), part.links
    changed = {number: link for number, link in tree.links.items() if link != before[number]}
    ledger.execute_many(
        "UPDATE sessions SET parent = ?, root = ?, source = ?, subagent = ?, member_of = ?,"
        " claimant = ?, via = ?, unsettled = 1 WHERE number = ?",
        [(*link, number) for number, link in changed.items()],
    )
    affected = {above for n in changed for above in (before[n].parent, before[n].claimant)}
    moved = []
    for key, merged, owner, _, _, group, *_ in part.reports:
        if (now := tree.owners[group]) != (merged, owner):
            moved.append((*now, key))
            affected.update((owner, now[1]))
    ledger.execute_many(
        "UPDATE reports SET merged_group = nullif(?, group_name), owner = ? WHERE key = ?", moved
    )
    ledger.execute_many(
        "UPDATE sessions SET unsettled = 1 WHERE number = ?", [(n,) for n in affected if n]
    )
