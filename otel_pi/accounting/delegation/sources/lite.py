"""pi-subagents-lite. No child files; background agents are known by a prefix of their id."""

import re

from otel_pi.accounting.delegation import values
from otel_pi.accounting.delegation.source import Mention, Source
from otel_pi.accounting.facts import Fact


def read(mention: Mention) -> list[Fact] | None:
    details, memory = mention.details, mention.parent.memory
    if mention.is_tool("Agent") and "type" in details and "description" in details:
        if mention.usage or "cost" in details:
            return mention.own_usage() or [mention.call(values.usage(details), details)]
        in_text = re.search(r"Agent ID: ([\w-]+)", mention.text)
        agent = values.name(details.get("agentId") or (in_text and in_text[1]))
        if not agent:
            return [mention.call(values.usage(details), details)]
        # An empty value stands for a prefix that two agents share.
        prefix = f"lite:{agent[:8]}"
        memory[prefix] = agent if memory.get(prefix, agent) == agent else ""
        return [mention.statement(mention.local(agent), about=details)]
    if mention.is_message("subagent-result"):
        heading = re.match(r'\[Subagent ".*?" ([\w-]{8}) ', mention.text)
        # Without a receipt, the message restates a foreground agent.
        if heading and (agent := memory.get(f"lite:{heading[1]}", "")):
            return [mention.statement(mention.local(agent), values.usage(details), details)]
    return None


SOURCE = Source("pi-subagents-lite", read, rank=20)
