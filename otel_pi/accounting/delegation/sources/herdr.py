"""pi-herdr-agents: the launch names the child's file, and gives no figure."""

from otel_pi.accounting.delegation.source import Mention, Source
from otel_pi.accounting.facts import Fact


def read(mention: Mention) -> list[Fact] | None:
    details = mention.details
    if mention.is_tool("subagent") and details.get("status") == "started":
        return mention.claim_files([details.get("sessionFile")], details) or None
    if mention.is_tool("subagent_resume"):
        return mention.claim_files([details.get("sessionPath")], details) or None
    return None


SOURCE = Source("pi-herdr-agents", read, rank=10)
