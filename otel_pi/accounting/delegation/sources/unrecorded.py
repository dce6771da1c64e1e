"""A tool that by its name runs a subagent, and whose result no other source knows.

Some extensions leave neither a figure nor a file. Their runs cost an unknown amount, not nothing.
"""

from otel_pi.accounting.delegation.source import Mention, Source
from otel_pi.accounting.facts import Fact

NAME = "unrecorded"
TOOLS = ("Agent", "delegate_task", "spawn_agent", "subagent", "subagent_spawn", "subagents")


def read(mention: Mention) -> list[Fact] | None:
    if not mention.is_tool(*TOOLS) or mention.usage or mention.is_error:
        return None
    # A spool leaves out both, and has its own record of what they said.
    if not (mention.details or mention.text):
        return None
    return [mention.statement(mention.local(mention.key))]


SOURCE = Source(NAME, read, rank=1000)
