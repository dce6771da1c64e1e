"""The sessions that the ledger knows."""

from typing import NamedTuple

import msgspec

from otel_pi.accounting.delegation.parent_hint import ParentHint
from otel_pi.ledger import pending, repositories
from otel_pi.ledger.database import Ledger
from otel_pi.sessions.projects import Repository


class Description(msgspec.Struct, array_like=True, gc=False):
    """A session as one of its files describes it."""

    id: str
    cwd: str
    agent: str
    project: str
    repository: Repository | None
    started: int
    # When a person or the agent last did something, or None if nothing new shows that.
    active_at: int | None
    # None if nothing new names it.
    name: str | None
    provider: str
    model: str
    named_parent: str
    parent_hint: ParentHint | None
    # Whether the file grew since it was last read. If not, it may be an old copy.
    appended: bool
    # Without a header, the working folder and the start are guesses.
    has_header: bool


class Session(NamedTuple):
    number: int
    id: str
    cwd: str
    agent: str
    project: str
    started: int
    active_at: int
    name: str
    provider: str
    model: str
    parent: int | None
    root: int
    source: str
    subagent: str
    claimant: int | None
    tool_result_key: int


_SELECT = f"SELECT {', '.join(Session._fields)} FROM sessions"
# A session that ended before a forgotten date is out of sight, unless it has spend after it.
VISIBLE = """NOT forgotten AND (
    active_at >= (SELECT forgotten_before FROM meta)
    OR EXISTS (
        SELECT 1 FROM sessions member CROSS JOIN spend ON spend.session = member.number
        WHERE member.number = sessions.number OR member.root = sessions.number
    )
)"""


def describe(ledger: Ledger, new: Description) -> int:
    """Add or update a session, and return its number."""
    parent_hint = new.parent_hint and msgspec.msgpack.encode(new.parent_hint)
    if new.repository:
        repository, project = repositories.find_or_add(ledger, new.repository)
    else:
        repository, project = repositories.last_known_in(ledger, new.cwd) or (0, new.project)
    row = new.id, new.cwd, new.agent, project, new.started, new.active_at or new.started
    inserted = ledger.execute(
        "INSERT INTO sessions (id, cwd, agent, project, started, active_at, name, provider,"
        " model, named_parent, parent_hint, repository, root)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0),"
        # Its own root, until a relink says otherwise.
        " (SELECT coalesce(max(number), 0) + 1 FROM sessions)) ON CONFLICT DO NOTHING",
        (*row, new.name or "", new.provider, new.model, new.named_parent, parent_hint, repository),
    )
    if inserted.rowcount:
        return inserted.lastrowid or 0
    known = ledger.execute(
        "SELECT number, active_at, started, named_parent, parent_hint FROM sessions"
        " WHERE id = ? AND cwd = ?",
        (new.id, new.cwd),
    ).fetchone()
    # An export or import is the same session, but the original knows best where it came from.
    number, active_at, started, named_parent, known_hint = known
    before = started, named_parent, known_hint
    if new.started < started and new.has_header:
        started, named_parent = new.started, new.named_parent
    origin = started, named_parent or new.named_parent, parent_hint or known_hint
    if origin != before:
        pending.relink(ledger, [number])
    ledger.execute(
        "UPDATE sessions SET started = ?, named_parent = ?, parent_hint = ?"
        " WHERE number = ? AND NOT forgotten",
        (*origin, number),
    )
    # The project is blank after `forget --before` or a rename. Once it has a repository, it stays.
    if ledger.execute(
        "UPDATE sessions SET project = ?1, repository = nullif(?2, 0) WHERE number = ?3"
        " AND NOT forgotten AND (project = '' OR (?2 AND repository IS NULL))",
        (project, repository, number),
    ).rowcount:
        pending.unsettle(ledger, [number])
    if new.appended or (new.active_at or new.started) >= active_at:
        ledger.execute(
            "UPDATE sessions SET active_at = coalesce(?, active_at), name = coalesce(?, name),"
            " provider = ?, model = ? WHERE number = ? AND NOT forgotten",
            (new.active_at, new.name, new.provider, new.model, number),
        )
    return int(number)


def folders_of(ledger: Ledger, session_id: str) -> dict[int, tuple[str, int]]:
    """The working folder and start of each session with this id, forgotten ones too."""
    rows = ledger.execute("SELECT number, cwd, started FROM sessions WHERE id = ?", (session_id,))
    return {number: (cwd, started) for number, cwd, started in rows}


def move(ledger: Ledger, number: int, cwd: str) -> None:
    update = "UPDATE sessions SET cwd = ?, project = '', repository = NULL WHERE number = ?"
    ledger.execute(update, (cwd, number))


def get(ledger: Ledger, number: int) -> Session:
    return Session(*ledger.execute(f"{_SELECT} WHERE number = ?", (number,)).fetchone())


def ids(ledger: Ledger) -> dict[int, str]:
    return dict(ledger.execute("SELECT number, id FROM sessions"))


def is_visible(ledger: Ledger, number: int) -> bool:
    return bool(ledger.one(f"SELECT 1 FROM sessions WHERE number = ? AND {VISIBLE}", number))


def is_forgotten(ledger: Ledger, session_id: str) -> bool:
    return bool(ledger.one("SELECT 1 FROM sessions WHERE id = ? AND forgotten", session_id))


def with_lost_lines(ledger: Ledger) -> list[int]:
    return ledger.column("SELECT number FROM sessions WHERE lost_lines AND NOT forgotten")


def _select(ledger: Ledger, condition: str, *parameters: object) -> list[Session]:
    query = f"{_SELECT} WHERE {VISIBLE} AND ({condition}) ORDER BY active_at DESC, number DESC"
    return [Session(*row) for row in ledger.execute(query, parameters)]


def latest_first(ledger: Ledger) -> list[Session]:
    return _select(ledger, "1")


def active(ledger: Ledger, since: int, until: int) -> list[Session]:
    return _select(ledger, "active_at BETWEEN ? AND ?", since, until)


def in_tree(ledger: Ledger, root: int) -> list[Session]:
    return _select(ledger, "root = ?", root)


def in_project(ledger: Ledger, project: str) -> list[Session]:
    return _select(ledger, "project = ?", project)


def started_by(ledger: Ledger, claimant: int, tool_result_key: int) -> list[Session]:
    """The children that one tool result claimed."""
    return _select(ledger, "claimant = ? AND tool_result_key = ?", claimant, tool_result_key)


def with_id(ledger: Ledger, session_id: str) -> list[Session]:
    return _select(ledger, "id = ?", session_id)


def matching(ledger: Ledger, text: str) -> list[Session]:
    """By whole id, else by whole name, else by a part of either."""
    return (
        with_id(ledger, text)
        or _select(ledger, "name = ?", text)
        or _select(ledger, "instr(id, ?1) OR instr(lower(name), lower(?1))", text)
    )


def with_descendants(ledger: Ledger, numbers: list[int]) -> set[int]:
    found, generation = set(numbers), numbers
    while generation:
        query = "SELECT number FROM sessions WHERE parent = ?"
        generation = [c for n in generation for c in ledger.column(query, n) if c not in found]
        found.update(generation)
    return found


def working_folders(ledger: Ledger) -> list[tuple[str, str]]:
    return ledger.execute("SELECT DISTINCT agent, cwd FROM sessions WHERE cwd != ''").fetchall()


def newer_than(ledger: Ledger, number: int) -> list[Session]:
    """Those that the ledger learned of after the given one."""
    return _select(ledger, "number > ?", number)


def last_number(ledger: Ledger) -> int:
    return int(ledger.one("SELECT max(number) FROM sessions") or 0)
