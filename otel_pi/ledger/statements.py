"""Statements of delegated work, indexed for reconciling."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import msgspec

from otel_pi.accounting.delegation import link_keys
from otel_pi.accounting.delegation.reconcile import is_pooled
from otel_pi.accounting.facts import Statement
from otel_pi.ledger import pending
from otel_pi.ledger.database import Ledger, among

# As the index spells it.
MERGED_GROUP = "coalesce(merged_group, group_name)"
_decode_statement = msgspec.msgpack.Decoder(Statement).decode
# A statement that an older session takes over keeps its old owner until the next relink.
_INSERT = """
    INSERT INTO statements
        (key, session, owner, at, source, group_name, claim, follow, subagent, tool_result_key,
         statement, is_pooled)
    VALUES (?1, ?2, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
    ON CONFLICT DO UPDATE SET
        session = ?2, group_name = iif(session = ?2, group_name, ?5), claim = ?6, follow = ?7,
        subagent = ?8, statement = ?10, is_pooled = ?11
"""


def insert(ledger: Ledger, session: int, found: Iterable[Statement]) -> None:
    """Enough for statements that claim no file. Others may turn out to have another owner."""
    for s in found:
        about = s.at, s.source, s.group, s.claim, s.follow, s.subagent, s.tool_result_key
        ledger.execute(_INSERT, (s.key, session, *about, msgspec.msgpack.encode(s), is_pooled(s)))


def add(ledger: Ledger, session: int, found: Iterable[Statement]) -> None:
    insert(ledger, session, found := list(found))
    pending.match(ledger, (statement.key for statement in found))


def rescope(ledger: Ledger, session: int, old: str, new: str) -> None:
    """Keep a session's groups the same as those that its file gives from now on."""
    update = "UPDATE statements SET group_name = replace(group_name, ?, ?) WHERE session = ?"
    ledger.execute(update, (old, new, session))
    pending.relink(ledger, [session])


def get(ledger: Ledger, key: int) -> Statement | None:
    packed = ledger.one("SELECT statement FROM statements WHERE key = ?", key)
    return _decode_statement(packed) if packed else None


def older_than(ledger: Ledger, session: int, cutoff: int) -> list[Statement]:
    query = "SELECT statement FROM statements WHERE session = ? AND at < ?"
    return list(map(_decode_statement, ledger.column(query, session, cutoff)))


def groups_since(ledger: Ledger, owner: int, since: int) -> set[str]:
    query = f"SELECT {MERGED_GROUP} FROM statements WHERE owner = ? AND at >= ?"
    return set(ledger.column(query, owner, since))


def groups_of(
    ledger: Ledger, owner: int, only: Collection[str] | None
) -> dict[str, list[Statement]]:
    groups: dict[str, list[Statement]] = defaultdict(list)
    chosen, given = among(MERGED_GROUP, only)
    query = (
        f"SELECT merged_group, group_name, statement FROM statements WHERE owner = ? AND {chosen}"
    )
    for merged, group, packed in ledger.execute(f"{query} ORDER BY key", (owner, *given)):
        statement = _decode_statement(packed)
        # Merged groups may use one name for different runs, unless they are names of one file.
        if not link_keys.names_a_place(group):
            statement.run = f"{group}\n{statement.run}"
        groups[merged or group].append(statement)
    return groups
