"""@pi-archimedes/subagent. No child files, though results name a child session."""

from otel_pi.accounting.delegation import values
from otel_pi.accounting.delegation.source import Mention, Source
from otel_pi.accounting.facts import Fact


def read(mention: Mention) -> list[Fact] | None:
    details = mention.details
    if not (mention.is_tool("subagent") and "results" in details):
        return None
    if not isinstance(details.get("progress"), list):
        return None
    if mention.usage:
        return mention.own_usage()
    return [
        mention.statement(
            f"archimedes:{values.name(result.get('childSessionId')) or (mention.key, index)}",
            values.usage(result.get("usage")),
            result,
        )
        for index, result in enumerate(values.tables(details["results"]))
    ]


SOURCE = Source("pi-archimedes", read, rank=50)
