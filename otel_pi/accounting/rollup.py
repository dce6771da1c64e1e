"""Sum facts by quarter hour. Every total that is shown anywhere is a sum of these rows."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from otel_pi.accounting.facts import (
    ASSISTANT,
    COMPACTION,
    Call,
    CompactionNote,
    Fact,
    Prompt,
    Tool,
)
from otel_pi.accounting.plans import is_plan
from otel_pi.accounting.prices import Tariff, price
from otel_pi.accounting.totals import CallSums, Totals
from otel_pi.clock import QUARTER


class SpendRow(CallSums):
    """The calls of one quarter hour that agree in these fields, and then their sums."""

    quarter: int
    provider: str
    model: str
    kind: str
    pricing: str = "reported"
    failed: bool = False
    tool: str = ""
    subagent: str = ""
    source: str = ""
    derived: bool = False
    branch: str = ""
    # The provider whose invoice it is on, and whether by default that is a flat-rate plan's.
    payer: str = ""
    plan: bool = False


class ActivityRow(Struct, array_like=True, gc=False):
    """One tool's use in one quarter hour. Prompts are counted in the row that names no tool."""

    quarter: int
    tool: str
    calls: int = 0
    errors: int = 0
    prompts: int = 0


class Rollup(Struct, array_like=True, gc=False):
    spend: list[SpendRow]
    activity: list[ActivityRow]
    # The quarter hours that have any fact.
    quarters: list[int]
    # Some call has no recorded cost, so the rows hold only for the prices that they were made with.
    needs_price: bool


SPEND_KEY = tuple(f for f in SpendRow.__struct_fields__ if f not in CallSums.__struct_fields__)


def roll_up(facts: Iterable[Fact], tariff: Tariff) -> Rollup:
    """This runs for every line, so it looks nothing up that the fact before it has."""
    spend: dict[tuple[object, ...], SpendRow] = {}
    activity: dict[int, dict[str, ActivityRow]] = defaultdict(dict)
    failed_compactions: list[SpendRow] = []
    start = end = quarter = 0
    is_as_recorded = not tariff.has_terms
    last_key: tuple[object, ...] = ()
    for fact in facts:
        if not start <= fact.at < end:
            quarter = fact.at // QUARTER
            start, end, used = quarter * QUARTER, (quarter + 1) * QUARTER, activity[quarter]
        if type(fact) is Tool:
            if (use := used.get(fact.name)) is None:
                use = used[fact.name] = ActivityRow(quarter, fact.name)
            use.calls += 1
            if fact.failed:
                use.errors += 1
        elif type(fact) is Call:
            pricing, cost = (
                ("reported", fact.cost) if fact.cost and is_as_recorded else price(fact, tariff)
            )
            # In the order of `SPEND_KEY`.
            key = (
                quarter,
                fact.provider,
                fact.model,
                fact.kind,
                pricing,
                fact.error != "",
                fact.tool,
                fact.subagent,
                fact.source,
                fact.derived,
                fact.branch,
                fact.payer,
                fact.on_plan,
            )
            if key != last_key:
                last_key, row = key, spend.get(key) or spend.setdefault(key, SpendRow(*key))
            row.calls += 1
            row.input += fact.input
            row.output += fact.output
            row.cache_read += fact.cache_read
            row.cache_write += fact.cache_write
            row.cost += cost
            row.recorded += fact.cost or 0.0
            if fact.incomplete:
                row.incomplete_calls += 1
            elif not fact.output and fact.phantom:
                row.unsent_turns += 1
            if fact.reasoning:
                row.reasoning += min(fact.reasoning, fact.output)
        elif type(fact) is Prompt:
            used.setdefault("", ActivityRow(quarter, "")).prompts += 1
        elif type(fact) is CompactionNote and fact.may_be_billed:
            failed_compactions.append(_failed_compaction(fact))
    return Rollup(
        [*map(_finished, spend.values()), *failed_compactions],
        [use for used in activity.values() for use in used.values()],
        list(activity),
        any(row.pricing != "reported" for row in spend.values()),
    )


def total_of(facts: Iterable[Fact], tariff: Tariff) -> Totals:
    return sum(map(Totals.of, roll_up(facts, tariff).spend), Totals())


def empty_row(at: int, provider: str, model: str, kind: str) -> SpendRow:
    return _finished(SpendRow(at // QUARTER, provider, model, kind))


def _finished(row: SpendRow) -> SpendRow:
    row.payer = row.provider or row.payer
    row.plan = is_plan(row.payer, row.quarter * QUARTER, signed_in=row.plan)
    if row.kind == ASSISTANT:
        row.turns = row.calls
    elif row.kind == COMPACTION:
        row.compactions = row.calls
    if row.pricing == "unpriced":
        row.unpriced_calls = row.calls
    elif row.pricing == "estimated":
        row.estimated = row.cost
    return row


def _failed_compaction(note: CompactionNote) -> SpendRow:
    row = empty_row(note.at, note.provider, note.model, COMPACTION)
    row.failed_compactions = 1
    return row
