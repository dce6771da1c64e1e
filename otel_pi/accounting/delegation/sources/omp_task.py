"""oh-my-pi's `task` tool: statements, and a file for each child below the parent's."""

from otel_pi.accounting.delegation import link_keys, values
from otel_pi.accounting.delegation.source import Mention, Source
from otel_pi.accounting.facts import Fact
from otel_pi.sessions.names import stem_of


def read(mention: Mention) -> list[Fact] | None:
    results = mention.details.get("results")
    if not mention.is_tool("task") or not isinstance(results, list):
        return None
    facts: list[Fact] = []
    for index, result in enumerate(values.tables(results)):
        child = values.safe_id(result.get("id"))
        claim = link_keys.of_path(f"{stem_of(mention.parent.path)}/{child}.jsonl") if child else ""
        group = claim or mention.local((mention.key, index))
        usage = values.usage(result.get("usage"))
        facts.append(mention.statement(group, usage, result, run=mention.key, claim=claim))
    return facts


SOURCE = Source("oh-my-pi", read)
