"""A tool that by its name runs a subagent, and whose result no other source knows.

Some extensions leave neither a figure nor a file. Their runs cost an unknown amount, not nothing.
"""

from otel_pi.accounting.delegation.source import Notice, Source
from otel_pi.accounting.facts import Fact

NAME = "unrecorded"
TOOLS = ("Agent", "delegate_task", "spawn_agent", "subagent", "subagent_spawn", "subagents")


def read(notice: Notice) -> list[Fact] | None:
    if not notice.is_tool(*TOOLS) or notice.usage or notice.is_error:
        return None
    # A spool leaves out both, and has its own record of what they said.
    if not (notice.details or notice.text):
        return None
    return [notice.statement(notice.local(notice.key))]


SOURCE = Source(NAME, read, rank=1000)
