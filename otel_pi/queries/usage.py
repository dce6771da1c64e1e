"""The usage report: totals, and rows by any dimension."""

from msgspec import UNSET, UnsetType

from otel_pi import clock
from otel_pi.accounting.totals import Totals
from otel_pi.ledger import sessions, skips
from otel_pi.ledger.sessions import Session
from otel_pi.queries import gaps
from otel_pi.queries.accounts import Accounts
from otel_pi.queries.answers import Answer, Figures, about, figures, usd
from otel_pi.queries.dimensions import DIMENSIONS
from otel_pi.queries.family import Family, Member
from otel_pi.queries.selection import ALL_TIME, EVERYTHING, Selection
from otel_pi.queries.totals import Activity, activity, selected_sessions, totals_by, whole
from otel_pi.queries.wrong_rates import WrongRate, wrong_rates
from otel_pi.text import UNKNOWN


class UsageTotals(Figures, kw_only=True):
    prompts: int
    tool_calls: dict[str, int]
    tool_errors: dict[str, int]
    sessions: int
    skipped_lines: int
    unreadable_paths: int
    # Files that hold usage in a form that cannot be read. Each is one of the skipped lines too.
    uncounted_files: int


class Row(Figures, kw_only=True):
    id: str


class ToolRow(Row, kw_only=True):
    """A tool's cost is the model work that it reported, not the tokens that its result took up."""

    calls: int
    errors: int


class SubagentRow(Figures, kw_only=True):
    # None, and the last five absent, for a subagent that has no file.
    id: str | None = None
    agent: str
    model: str
    source: str
    depth: int
    name: str | UnsetType = UNSET
    project: str | UnsetType = UNSET
    provider: str | UnsetType = UNSET
    started: str | UnsetType = UNSET
    last_activity: str | UnsetType = UNSET


class SessionRow(Row, kw_only=True):
    name: str
    agent: str
    project: str
    provider: str
    model: str
    started: str
    last_activity: str
    direct_usd: float
    inclusive_usd: float
    # Depth first. Only in a tree.
    children: list[SubagentRow] | UnsetType = UNSET


class UsageReport(Answer, kw_only=True):
    by: str
    since: str | None
    until: str | None
    totals: UsageTotals
    rows: list[Row]
    wrong_rates: list[WrongRate]


def usage_report(
    accounts: Accounts, by: str, selection: Selection = EVERYTHING, tree: bool = False
) -> UsageReport:
    period, rows = selection.period, list[Row]()
    with accounts.ledger.reading():
        groups = {key: totals for (key,), totals in totals_by(accounts, [by], selection).items()}
        used, members = activity(accounts, selection), selected_sessions(accounts, selection)
        if by == "session":
            rows += _session_rows(accounts, selection, groups, members, tree)
        elif by == "tool":
            rows += _tool_rows(groups, used)
        else:
            rows += (Row(id=key or UNKNOWN, **figures(t).fields()) for key, t in groups.items())
        totals = UsageTotals(
            **figures(whole(accounts, selection, groups.values())).fields(),
            prompts=used.prompts,
            tool_calls=used.tool_calls,
            tool_errors=used.tool_errors,
            sessions=len(members),
            skipped_lines=_skipped_lines(accounts, selection),
            uncounted_files=len(gaps.uncounted_files(accounts))
            if selection.is_of_any_session
            else 0,
            unreadable_paths=len(accounts.unreadable) if selection.is_of_any_session else 0,
        )
    return UsageReport(
        by=by,
        since=clock.iso(period.since) if period.since != ALL_TIME.since else None,
        until=clock.iso(period.until) if period.until != ALL_TIME.until else None,
        totals=totals,
        wrong_rates=wrong_rates(accounts, selection),
        rows=sorted(rows, key=lambda row: (_rank(by, row), row.id)),
    )


def _rank(by: str, row: Row) -> float:
    if DIMENSIONS[by].of == "time":
        return 0
    return -row.calls if isinstance(row, ToolRow) else -row.cost_usd


def _skipped_lines(accounts: Accounts, selection: Selection) -> int:
    ledger = accounts.ledger
    unread = len(gaps.uncounted_files(accounts)) if selection.is_of_any_session else 0
    if not (skipped := skips.by_session(ledger)):
        return unread
    chosen = selected_sessions(accounts, selection._replace(period=ALL_TIME)) & skipped.keys()
    going_on = (n for n in chosen if gaps.was_going_on(sessions.get(ledger, n), selection.period))
    return unread + sum(skipped[number] for number in going_on)


def _tool_rows(groups: dict[str, Totals], used: Activity) -> list[ToolRow]:
    return [
        ToolRow(
            id=tool or UNKNOWN,
            calls=used.tool_calls.get(tool, 0),
            errors=used.tool_errors.get(tool, 0),
            **figures(groups.get(tool, Totals()) if tool else Totals()).fields(),
        )
        for tool in used.tool_calls.keys() | (groups.keys() - {""})
    ]


def _session_rows(
    accounts: Accounts,
    selection: Selection,
    roots: dict[int, Totals],
    members: set[int],
    tree: bool,
) -> list[SessionRow]:
    ledger = accounts.ledger
    listed = (
        sessions.latest_first(ledger)
        if selection.root is None
        else sessions.in_tree(ledger, selection.root)
    )
    known = {session.number: session for session in listed}
    if selection.period == ALL_TIME:
        roots = {n: Totals() for n in members if n in known and known[n].parent is None} | roots
    family = Family(accounts, selection, listed) if tree else None
    return [
        _session_row(known.get(number) or sessions.get(ledger, number), totals, family)
        for number, totals in roots.items()
    ]


def _session_row(root: Session, totals: Totals, family: Family | None) -> SessionRow:
    return SessionRow(
        **about(root).fields(),
        **figures(totals).fields(),
        direct_usd=usd(totals.cost - totals.delegated),
        inclusive_usd=usd(totals.cost),
        children=list(map(_subagent_row, family.below(root.number))) if family else UNSET,
    )


def _subagent_row(child: Member) -> SubagentRow:
    known = about(child.session).fields() if child.session else {}
    known |= {"agent": child.agent, "model": child.model}
    return SubagentRow(
        **known, **figures(child.totals).fields(), source=child.source, depth=child.depth
    )
