"""The context report: what every request carries, and what was read in at run time."""

from collections import Counter
from collections.abc import Sequence

from otel_pi.accounting.context.intake import read_in
from otel_pi.accounting.facts import TOOL, Fact
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ingest.contexts import Context, ContextFollower, Share
from otel_pi.ingest.reread import detailed_facts, files_of
from otel_pi.ledger.sessions import Session
from otel_pi.reports.about import about
from otel_pi.reports.usage import Json

TOO_OLD = "This session does not hold its system prompt, which Pi saves since 0.86."
GONE = "This session's file is gone or unreadable, and with it its system prompt."


def context_report(ingest: Ingest, session: Session) -> Json:
    found = ContextFollower().read(session, files_of(ingest.ledger, session))
    context = found or Context()
    window = context.window or ingest.prices.window(session.provider, session.model)
    shares = context.static or []
    static = None if context.static is None else sum(share.tokens for share in shares)
    tools = sum(share.tokens for share in shares if share.kind == TOOL)
    return {
        "session": about(session),
        "window_tokens": window,
        "context_tokens": context.tokens,
        "static_tokens": static,
        "static_share": static / window if static is not None and window else None,
        "system_prompt_tokens": None if static is None else static - tools,
        "tool_tokens": None if static is None else tools,
        "note": None if static is not None else TOO_OLD if found else GONE,
        "sources": _sources(shares),
        "entries": [share._asdict() for share in shares],
        "runtime": _runtime(detailed_facts(ingest.ledger, session)),
    }


def _sources(shares: Sequence[Share]) -> list[Json]:
    tokens, entries = Counter[str](), Counter(share.source for share in shares)
    for share in shares:
        tokens[share.source] += share.tokens
    return [
        {"source": source, "entries": entries[source], "tokens": total}
        for source, total in tokens.most_common()
    ]


def _runtime(facts: Sequence[Fact]) -> list[Json]:
    tokens, reads = Counter[tuple[str, str, str]](), Counter[tuple[str, str, str]]()
    for origin, size in read_in(facts):
        tokens[origin] += size
        reads[origin] += 1
    return [
        dict(zip(("kind", "name", "source"), origin, strict=True))
        | {"count": reads[origin], "tokens": total}
        for origin, total in tokens.most_common()
    ]
