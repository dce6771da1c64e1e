"""Sum one session's facts by quarter hour, so that no report has to walk them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from otel_pi.accounting.facts import Call, Fact, Prompt, Tool
from otel_pi.accounting.prices import CardLookup, price
from otel_pi.clock import QUARTER

# Stands in the place of a tool's name in the rows that count prompts. No tool can have it.
PROMPTS = "\n"

Row = tuple[Any, ...]


class Rollup(Struct, array_like=True, gc=False):
    # In the column order of the ledger's tables of these names.
    spend: list[Row]
    activity: list[Row]
    # The quarter hours that have any fact.
    quarters: list[int]


def roll_up(facts: Iterable[Fact], card_for: CardLookup) -> Rollup:
    """This runs for every line, so it looks nothing up that the fact before it has."""
    sums: dict[Row, list[Any]] = defaultdict(lambda: [0, 0, 0, 0, 0, 0, 0, 0.0])
    uses: dict[int, dict[str, int]] = defaultdict(dict)
    failures: dict[tuple[int, str], int] = defaultdict(int)
    start = end = quarter = 0
    last_key: Row = ()
    for fact in facts:
        if not start <= fact.at < end:
            quarter = fact.at // QUARTER
            start, end, used = quarter * QUARTER, (quarter + 1) * QUARTER, uses[quarter]
        if type(fact) is Tool:
            used[fact.name] = used.get(fact.name, 0) + 1
            if fact.failed:
                failures[quarter, fact.name] += 1
        elif type(fact) is Call:
            pricing, cost = ("reported", fact.cost) if fact.cost else price(fact, card_for)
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
            )
            if key != last_key:
                last_key, row = key, sums[key]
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
            used[PROMPTS] = used.get(PROMPTS, 0) + 1
    return Rollup(
        [(*key, *row) for key, row in sums.items()],
        [
            (quarter, tool, count, failures.get((quarter, tool), 0))
            for quarter, counts in uses.items()
            for tool, count in counts.items()
        ],
        list(uses),
    )
