"""Pi's own subagent example, and @bacnh85/pi-subagent, which grew from it. No child files."""

from otel_pi.accounting.delegation import values
from otel_pi.accounting.delegation.source import Mention, Source
from otel_pi.accounting.facts import Fact


def read(mention: Mention) -> list[Fact] | None:
    details = mention.details
    if mention.is_message("pi-subagent-complete"):
        group = mention.local(values.name(details.get("task_id")))
        return [mention.statement(group, values.usage(details.get("usage")), details)]
    if not mention.is_tool("subagent") or not isinstance(details.get("results"), list):
        return None
    facts = mention.own_usage()
    if task := values.name(details.get("backgroundTaskId")):
        facts.append(mention.statement(mention.local(task)))
    if details.get("runner") == "herdr":
        return facts
    for result in values.tables(details["results"]):
        usage = values.usage(result.get("usage"))
        call = mention.call(usage, result)
        if mention.usage is None and (call.spend or call.incomplete):
            facts.append(call)
        # A child's usage leaves out what it delegated in turn.
        messages = values.tables(result.get("messages"))
        mention.inner += [message for message in messages if message.get("role") == "toolResult"]
    return facts


SOURCE = Source("pi-subagent", read, rank=60)
