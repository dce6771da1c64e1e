"""Keep each session's place in the tree up to date.

After a small change only the sessions that it can bear on are looked at, so that one more subagent
costs the same however long the history is.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from otel_pi.accounting.delegation.succession import RunTimes
from otel_pi.accounting.delegation.tree import Claim, Link, SessionNode, build_tree, ties
from otel_pi.accounting.facts import identity
from otel_pi.ledger import meta, pending, segments
from otel_pi.ledger.database import Ledger, json_array
from otel_pi.ledger.packing import unpack_parent_hint
from otel_pi.sessions.names import SUFFIX, before_archiving, stem_of

# With more changes than this, building the whole tree is the quicker way.
FEW = 100

_NEIGHBOURS = """
    SELECT parent FROM sessions WHERE number = ?1
    UNION SELECT claimant FROM sessions WHERE number = ?1
    UNION SELECT number FROM sessions WHERE parent = ?1
    UNION SELECT number FROM sessions WHERE claimant = ?1
    UNION SELECT session FROM statements WHERE owner = ?1
    UNION SELECT other.session FROM ties own JOIN ties other
        ON other.link_key = own.link_key AND other.sought = NOT own.sought WHERE own.session = ?1
"""


class _Grouping(NamedTuple):
    """A statement, with the group that it was last merged into and the owner of that."""

    key: int
    merged_group: str
    owner: int
    claim: Claim


class _Part(NamedTuple):
    nodes: list[SessionNode]
    links: dict[int, Link]
    statements: list[_Grouping]

    @property
    def claims(self) -> Iterator[Claim]:
        return (statement.claim for statement in self.statements)


def relink(ledger: Ledger) -> None:
    """Place the sessions anew, and unsettle those whose reckoning that changes."""
    undecided = (
        "SELECT number FROM sessions"
        " WHERE may_follow IN (SELECT number FROM sessions WHERE unsettled)"
    )
    pending.relink(ledger, ledger.column(undecided))
    changed = ledger.column("SELECT session FROM relinks LIMIT ?", FEW + 1)
    ledger.execute("DELETE FROM relinks")
    if len(changed) > FEW:
        with meta.changing(ledger) as values:
            values.ties_are_stale = True
        _rebuild(ledger, _load(ledger, None))
    elif changed:
        _index(ledger, None if meta.read(ledger).ties_are_stale else changed)
        _rebuild(ledger, _load(ledger, _connected(ledger, changed)))


def _among(column: str, numbers: Collection[int] | None) -> tuple[str, tuple[str, ...]]:
    if numbers is None:
        return column, ()
    return f"{column} IN (SELECT value FROM json_each(?))", (json_array(numbers),)


def _load(ledger: Ledger, numbers: Collection[int] | None) -> _Part:
    where, given = _among("session", numbers)
    paths: dict[int, list[str]] = defaultdict(list)
    for session, path in ledger.execute(f"SELECT session, path FROM files WHERE {where}", given):
        paths[session].append(before_archiving(os.fsdecode(path)))
    statements = ledger.execute(
        "SELECT key, coalesce(merged_group, group_name), owner,"
        " at, session, group_name, claim, source, subagent, tool_result_key"
        f" FROM statements WHERE {where}",
        given,
    )
    part = _Part([], {}, [_Grouping(k, g, owner, Claim(*c)) for k, g, owner, *c in statements])
    where, given = _among("number", numbers)
    for number, session_id, cwd, started, named, parent_hint, *link in ledger.execute(
        "SELECT number, id, cwd, started, named_parent, parent_hint,"
        " parent, root, source, subagent, member_of, claimant, tool_result_key, may_follow"
        f" FROM sessions WHERE NOT forgotten AND {where}",
        given,
    ):
        parent_hint = parent_hint and unpack_parent_hint(parent_hint)
        part.nodes.append(
            SessionNode(number, session_id, cwd, started, named, parent_hint, paths[number])
        )
        part.links[number] = Link._make(link)
    return part


def _index(ledger: Ledger, numbers: Collection[int] | None) -> None:
    where, given = _among("session", numbers)
    ledger.execute(f"DELETE FROM ties WHERE {where}", given)
    part = _load(ledger, numbers)
    rows = {
        (identity(link_key), sought, n) for link_key, sought, n in ties(part.nodes, part.claims)
    }
    ledger.execute_many(
        "INSERT INTO ties (link_key, sought, session) VALUES (?, ?, ?)", sorted(rows)
    )
    with meta.changing(ledger) as values:
        values.ties_are_stale = False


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
    inside = os.fsencode(stem_of(os.fsdecode(path)) + os.sep)
    query = "SELECT session FROM files WHERE path > ? AND path < ?"
    yield from ledger.column(query, inside, inside[:-1] + bytes([inside[-1] + 1]))
    while (path := os.path.dirname(path)) not in searched:
        searched.add(path)
        # With whatever ending archiving has added.
        name = path + SUFFIX.encode()
        query = "SELECT session FROM files WHERE path >= ? AND path < ?"
        yield from ledger.column(query, name, name + b"\xff")


def _rebuild(ledger: Ledger, part: _Part) -> None:
    # Children are placed in order of time, so those of one parent mostly come together.
    @lru_cache(maxsize=16)
    def run_times(session: int) -> RunTimes:
        return RunTimes(segments.owned_facts(ledger, session))

    tree = build_tree(part.nodes, part.claims, lambda session, at: run_times(session).at(at))
    before = part.links
    changed = {number: link for number, link in tree.links.items() if link != before[number]}
    ledger.execute_many(
        "UPDATE sessions SET parent = ?, root = ?, source = ?, subagent = ?, member_of = ?,"
        " claimant = ?, tool_result_key = ?, may_follow = ? WHERE number = ?",
        [(*link, number) for number, link in changed.items()],
    )
    affected = {above for n in changed for above in (before[n].parent, before[n].claimant)}
    moved = []
    for statement in part.statements:
        group, owner = tree.owners[statement.claim.group]
        if (group, owner) != (statement.merged_group, statement.owner):
            moved.append((group, owner, statement.key))
            affected.update((statement.owner, owner))
    ledger.execute_many(
        "UPDATE statements SET merged_group = nullif(?, group_name), owner = ? WHERE key = ?", moved
    )
    pending.unsettle(ledger, affected.union(changed))
