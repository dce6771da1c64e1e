"""Sum one session's facts by quarter hour, so that no report has to walk them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from otel_pi.accounting.facts import Call, Fact, Prompt, Tool
from otel_pi.accounting.prices import CardLookup, price
from otel_pi.clock import QUARTER

# Stands in the place of a tool's name in the rows that count prompts. No tool can have it.
PROMPTS = "\n"

Row = tuple[Any, ...]


class Rollup(NamedTuple):
    """Rows in the column order of the ledger's `spend` and `activity` tables."""

    spend: list[Row]
    activity: list[Row]


def roll_up(facts: Iterable[Fact], card_for: CardLookup) -> Rollup:
    sums: dict[Row, list[Any]] = {}
    uses: list[Row] = []
    failures: list[Row] = []
    for fact in facts:
        if type(fact) is Tool:
            uses.append((fact.at // QUARTER, fact.name))
            if fact.failed:
                failures.append(uses[-1])
        elif type(fact) is Call:
            pricing, cost = ("reported", fact.cost) if fact.cost else price(fact, card_for)
            key = (
                fact.at // QUARTER,
                fact.provider,
                fact.model,
                fact.kind,
                pricing,
                fact.error != "",
                fact.tool,
                fact.subagent,
                fact.source,
                fact.derived,
            )
            row = sums.get(key)
            if row is None:
                row = sums[key] = [0, 0, 0, 0, 0, 0, 0, 0.0]
            row[0] += 1
            row[2] += fact.input
            row[3] += fact.output
            row[4] += fact.cache_read
            row[5] += fact.cache_write
            row[7] += cost
            if fact.incomplete:
                row[1] += 1
            if fact.reasoning:
                row[6] += min(fact.reasoning, fact.output)
        elif type(fact) is Prompt:
            uses.append((fact.at // QUARTER, PROMPTS))
    failed = Counter(failures).get
    return Rollup(
        [(*key, *row) for key, row in sums.items()],
        [(*key, count, failed(key, 0)) for key, count in Counter(uses).items()],
    )
