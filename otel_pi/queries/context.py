"""The context report: what every request carries, and what was read in at run time."""

from collections import Counter
from collections.abc import Iterable, Sequence

from otel_pi.accounting.context.intake import read_in
from otel_pi.accounting.facts import TOOL, Fact
from otel_pi.ingest.contexts import Context, ContextReader, Share, files_of
from otel_pi.ledger import segments
from otel_pi.ledger.sessions import Session
from otel_pi.queries.accounts import Accounts
from otel_pi.queries.answers import About, Answer, about

TOO_OLD = "This session does not hold its system prompt, which Pi saves since 0.86."
GONE = "This session's file is gone or unreadable, and with it its system prompt."


class SourceShare(Answer, kw_only=True):
    source: str
    entries: int
    tokens: int


class EntryShare(Answer, kw_only=True):
    kind: str
    name: str
    label: str
    source: str
    tokens: int


class ReadIn(Answer, kw_only=True):
    kind: str
    name: str
    source: str
    count: int
    tokens: int


class ContextReport(Answer, kw_only=True):
    session: About
    window_tokens: int | None
    context_tokens: int | None
    # These four are None, and `note` says why, where the system prompt is not known.
    static_tokens: int | None
    static_share: float | None
    system_prompt_tokens: int | None
    tool_tokens: int | None
    note: str | None
    sources: list[SourceShare]
    entries: list[EntryShare]
    runtime: list[ReadIn]


def context_report(accounts: Accounts, session: Session) -> ContextReport:
    ledger = accounts.ledger
    with ledger.reading():
        found, facts = files_of(ledger, session), list(segments.owned_facts(ledger, session.number))
    return report_of(accounts, about(session), ContextReader().read(session, found), facts)


def report_of(
    accounts: Accounts, session: About, found: Context | None, facts: Iterable[Fact] = ()
) -> ContextReport:
    context = found or Context()
    window = context.window or accounts.prices.window(session.provider, session.model)
    shares = context.static or []
    static = None if context.static is None else sum(share.tokens for share in shares)
    tools = sum(share.tokens for share in shares if share.kind == TOOL)
    return ContextReport(
        session=session,
        window_tokens=window,
        context_tokens=context.tokens,
        static_tokens=static,
        static_share=static / window if static is not None and window else None,
        system_prompt_tokens=None if static is None else static - tools,
        tool_tokens=None if static is None else tools,
        note=None if static is not None else TOO_OLD if found else GONE,
        sources=_sources(shares),
        entries=[EntryShare(**share._asdict()) for share in shares],
        runtime=_runtime(facts),
    )


def _sources(shares: Sequence[Share]) -> list[SourceShare]:
    tokens, entries = Counter[str](), Counter(share.source for share in shares)
    for share in shares:
        tokens[share.source] += share.tokens
    return [
        SourceShare(source=source, entries=entries[source], tokens=total)
        for source, total in tokens.most_common()
    ]


def _runtime(facts: Iterable[Fact]) -> list[ReadIn]:
    tokens, reads = Counter[tuple[str, str, str]](), Counter[tuple[str, str, str]]()
    for origin, size in read_in(facts):
        tokens[origin] += size
        reads[origin] += 1
    return [
        ReadIn(kind=kind, name=name, source=source, count=reads[kind, name, source], tokens=total)
        for (kind, name, source), total in tokens.most_common()
    ]
