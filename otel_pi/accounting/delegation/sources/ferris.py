"""@ferris1225/pi-subagents: status polls, and child files that go when Pi exits."""

from otel_pi.accounting.delegation import link_keys, values
from otel_pi.accounting.delegation.source import Mention, Source
from otel_pi.accounting.delegation.values import Json
from otel_pi.accounting.facts import Fact, Statement

PENDING = -1


def read(mention: Mention) -> list[Fact] | None:
    details, memory = mention.details, mention.parent.memory
    facts: list[Fact] = []
    if mention.is_tool("subagent") and isinstance(details.get("background"), bool):
        for result in values.tables(details.get("results")):
            if type(number := result.get("runId")) is int:
                # Numbers start again with the process, so a launch is what identifies a run.
                group = memory[f"ferris:{number}"] = f"ferris:{mention.key}:{number}"
                facts.append(_statement(mention, group, result, result.get("exitCode") != PENDING))
        return facts or None
    if mention.is_tool("subagent_status") and isinstance(details.get("runs"), list):
        for row in values.tables(details["runs"]):
            if group := memory.get(f"ferris:{row.get('id')}", ""):
                facts.append(_statement(mention, group, row, measured=True))
        return facts
    return None


def _statement(mention: Mention, group: str, row: Json, measured: bool) -> Statement:
    folder = values.path(row.get("sessionDir"))
    usage = values.usage(row.get("usage")) if measured else None
    return mention.statement(group, usage, row, claim=link_keys.of_folder(folder), follow=folder)


SOURCE = Source("ferris", read, rank=30)
