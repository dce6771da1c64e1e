"""@pi-archimedes/subagent. No child files, though results name a child session."""

from otel_pi.accounting.delegation import values
from otel_pi.accounting.delegation.source import Notice, Source
from otel_pi.accounting.facts import Fact


def read(notice: Notice) -> list[Fact] | None:
    details = notice.details
    if not (notice.is_tool("subagent") and "results" in details):
        return None
    if not isinstance(details.get("progress"), list):
        return None
    if notice.usage:
        return notice.own_usage()
    return [
        notice.statement(
            f"archimedes:{values.name(result.get('childSessionId')) or (notice.key, index)}",
            values.usage(result.get("usage")),
            result,
        )
        for index, result in enumerate(values.tables(details["results"]))
    ]


SOURCE = Source("pi-archimedes", read, rank=50)
