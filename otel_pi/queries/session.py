"""The session report: what each run used and did, and what was unusual about it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import UNSET, UnsetType

from otel_pi import clock
from otel_pi.accounting.anomalies import RULES
from otel_pi.accounting.causes.split import Splitter
from otel_pi.accounting.facts import (
    ASSISTANT,
    BRANCH_SUMMARY,
    COMPACTION,
    DELEGATED_KINDS,
    Call,
    CompactionNote,
)
from otel_pi.accounting.rollup import total_of
from otel_pi.accounting.spend import TOKEN_TYPES
from otel_pi.accounting.steps import CallStep, Outcome, ToolStep, trace_id
from otel_pi.ledger import sessions
from otel_pi.ledger.sessions import Session
from otel_pi.queries import gaps
from otel_pi.queries.accounts import Accounts
from otel_pi.queries.answers import About, Amount, Answer, TokenCounts, about, amount, usd
from otel_pi.queries.causes import (
    CacheMisses,
    Cause,
    analyse,
    cause_rows,
    causes_in,
    measure_sums,
    misses_in,
)
from otel_pi.queries.runs import Work, start_of_recent_runs, work_of
from otel_pi.queries.selection import Period, Selection
from otel_pi.queries.waterfall import Bar, waterfall
from otel_pi.settings.anomalies import Thresholds

SUBAGENTS = "subagents"
PARTS = ("replies", "compactions", "summaries", SUBAGENTS, "other")
_PART_OF_KIND = {ASSISTANT: "replies", COMPACTION: "compactions", BRANCH_SUMMARY: "summaries"}
_PART_OF_KIND |= dict.fromkeys(DELEGATED_KINDS, SUBAGENTS)


class Coverage(Answer, kw_only=True):
    """Calls, by what was recorded of their usage."""

    valid: int
    zero: int
    missing: int


class CallUsage(Amount, kw_only=True):
    calls: int
    tokens: TokenCounts
    # By type of token. What was reported without tokens is in none of them.
    cost_by_type_usd: dict[str, float]
    cache_miss_usd: float
    prompt_tokens: int
    prompt_shares: dict[str, float | None]
    # None rather than 0, which some providers write when they report nothing.
    reasoning_tokens: int | None
    uncached_tokens: int
    total_tokens: int
    unpriced_calls: int
    incomplete_calls: int
    failed_compactions: int
    coverage: Coverage


class WorkUsage(CallUsage, kw_only=True):
    requests: int
    parts: dict[str, CallUsage]


class RunSummary(WorkUsage, kw_only=True):
    index: int
    # What `--run` takes, which counts from 1.
    number: int
    trace_id: str
    start: str
    end: str
    seconds: float
    outcome: Outcome
    error: str | None
    models: list[str]
    retries: int
    tool_calls: int
    tool_errors: int
    peak_prompt_tokens: int
    peak_window_share: float | None
    waterfall: list[Bar]


class AnomalyFound(Answer, kw_only=True):
    rule: str
    value: int
    # The run's index, or None between runs.
    run: int | None
    at: str
    alerts: bool
    finding: str
    high_risk: bool | UnsetType = UNSET


class SessionReport(Answer, kw_only=True):
    session: About
    totals: WorkUsage
    runs: list[RunSummary]
    between_runs: WorkUsage | None
    anomalies: list[AnomalyFound]
    # Of the session and its subagents.
    causes: list[Cause]
    cache_misses: CacheMisses
    since: str | UnsetType = UNSET


def session_report(accounts: Accounts, session: Session, since: int = 0) -> SessionReport:
    """With `since`, only the runs that ended after it."""
    ledger, limits = accounts.ledger, accounts.settings.anomalies
    with ledger.reading():
        family = sessions.with_descendants(ledger, [session.number])
    analyse(accounts, selection := Selection(Period(since), sessions=family))
    with ledger.reading():
        sums = measure_sums(accounts, cause_rows(accounts, selection))
        splitter, (runs, between) = accounts.splitter, work_of(accounts, session)
        kept = {n: work for n, work in enumerate(runs) if work.run and work.run.end > since}
        has_between = not since and bool(between.steps or between.children)
        with_gaps = gaps.sessions_with_gaps(accounts) & family
        summaries = [_run(index, work, splitter, limits) for index, work in kept.items()]
        everything = [*kept.values(), *[between] * has_between]
        return SessionReport(
            session=about(session),
            totals=_usage(everything, splitter, len(with_gaps)),
            runs=summaries,
            between_runs=_usage([between], splitter) if has_between else None,
            anomalies=[
                anomaly
                for work, run in zip(everything, [*summaries, None], strict=False)
                for anomaly in _anomalies(work, run, limits)
            ],
            causes=causes_in(sums),
            cache_misses=misses_in(sums),
            since=clock.iso(since) if since else UNSET,
        )


def last_run(accounts: Accounts, session: Session) -> tuple[RunSummary, list[AnomalyFound]] | None:
    """In a time that does not depend on the earlier runs, and so without its true `index`."""
    ledger, limits = accounts.ledger, accounts.settings.anomalies
    with ledger.reading():
        runs, _ = work_of(accounts, session, start_of_recent_runs(ledger, session.number))
        if not runs:
            return None
        run = _run(0, runs[-1], accounts.splitter, limits)
        return run, list(_anomalies(runs[-1], run, limits))


def _run(index: int, work: Work, splitter: Splitter, limits: Thresholds) -> RunSummary:
    run = work.run
    assert run is not None
    replies = [s for s in work.steps if isinstance(s, CallStep) and s.call.kind == ASSISTANT]
    tools = [step.tool for step in work.steps if isinstance(step, ToolStep)]
    window_shares = (step.call.spend.prompt / step.window for step in replies if step.window)
    return RunSummary(
        **_usage([work], splitter).fields(),
        index=index,
        number=index + 1,
        trace_id=f"{trace_id(run.trace.key):032x}",
        start=clock.iso(run.start),
        end=clock.iso(run.end),
        seconds=(run.end - run.start) / clock.SECOND,
        outcome=run.outcome,
        error=run.error or None,
        models=list(dict.fromkeys(step.call.model for step in replies)),
        retries=sum(step.is_retry for step in replies),
        tool_calls=len(tools),
        tool_errors=sum(tool.failed for tool in tools),
        peak_prompt_tokens=max((step.call.spend.prompt for step in replies), default=0),
        peak_window_share=max(window_shares, default=None),
        waterfall=waterfall(run.start, work, splitter, limits.major_contributor_tokens),
    )


def _usage(works: Sequence[Work], splitter: Splitter, unread: int = 0) -> WorkUsage:
    parts: dict[str, list[Call | CompactionNote]] = defaultdict(list)
    for work in works:
        for paid in work.own_paid():
            kind = paid.kind if isinstance(paid, Call) else COMPACTION
            parts[_PART_OF_KIND.get(kind, "other")].append(paid)
        parts[SUBAGENTS] += (paid for child in work.children for paid in child.paid)
    by_part = {part: _call_usage(parts[part], splitter) for part in PARTS if parts[part]}
    return WorkUsage(
        **_call_usage([p for paid in parts.values() for p in paid], splitter, unread).fields(),
        requests=len(parts["replies"]),
        parts={part: usage for part, usage in by_part.items() if usage.calls},
    )


def _call_usage(
    paid: Sequence[Call | CompactionNote], splitter: Splitter, unread: int = 0
) -> CallUsage:
    totals = total_of(paid, splitter.tariff)
    totals.gaps = unread
    spend, calls = totals.spend, [call for call in paid if isinstance(call, Call)]
    missing = sum(call.incomplete and not call.all_zero for call in calls)
    valid = sum(bool(call.spend) and not call.incomplete for call in calls)
    by_type, missed = dict.fromkeys(TOKEN_TYPES, 0.0), 0.0
    for call in calls:
        for kind, cost in splitter.split(call).by_type(call).items():
            by_type[kind] += cost
        missed += splitter.cost_of_miss(call)
    return CallUsage(
        cost_by_type_usd={kind: usd(cost) for kind, cost in by_type.items()},
        cache_miss_usd=usd(missed),
        **amount(totals).fields(),
        calls=totals.calls,
        tokens=TokenCounts.of(spend),
        prompt_tokens=spend.prompt,
        prompt_shares={
            kind: getattr(spend, kind) / spend.prompt if spend.prompt else None
            for kind in ("cache_read", "cache_write", "input")
        },
        reasoning_tokens=totals.reasoning or None,
        uncached_tokens=spend.input + spend.output,
        total_tokens=spend.tokens,
        unpriced_calls=totals.unpriced_calls,
        incomplete_calls=totals.incomplete_calls,
        failed_compactions=totals.failed_compactions,
        coverage=Coverage(valid=valid, zero=totals.calls - valid - missing, missing=missing),
    )


def _anomalies(work: Work, run: RunSummary | None, limits: Thresholds) -> Iterator[AnomalyFound]:
    rules = {rule.name: rule for rule in RULES}
    for step in work.steps:
        for anomaly in step.anomalies:
            rule = rules[anomaly.rule]
            found = AnomalyFound(
                rule=rule.name,
                value=anomaly.value,
                run=run.index if run else None,
                at=clock.iso(step.end),
                alerts=rule.alerts,
                finding=rule.finding.format(anomaly.value),
            )
            if run and rule.name == "prompt_size":
                peak = run.peak_window_share
                found.high_risk = peak is not None and peak >= limits.prompt_high_risk_share
            yield found
