"""oh-my-pi's `task` tool: statements, and a file for each child below the parent's."""

from otel_pi.accounting.delegation import link_keys, values
from otel_pi.accounting.delegation.source import Notice, Source
from otel_pi.accounting.facts import Fact


def read(notice: Notice) -> list[Fact] | None:
    results = notice.details.get("results")
    if not notice.is_tool("task") or not isinstance(results, list):
        return None
    facts: list[Fact] = []
    for index, result in enumerate(values.tables(results)):
        child = values.safe_id(result.get("id"))
        claim = link_keys.of_path(f"{notice.parent.stem}/{child}.jsonl") if child else ""
        group = claim or notice.local((notice.key, index))
        usage = values.usage(result.get("usage"))
        facts.append(notice.statement(group, usage, result, run=notice.key, claim=claim))
    return facts


SOURCE = Source("oh-my-pi", read)
