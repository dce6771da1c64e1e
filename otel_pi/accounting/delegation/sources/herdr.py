"""pi-herdr-agents: the launch names the child's file, and gives no figure."""

from otel_pi.accounting.delegation.source import Notice, Source
from otel_pi.accounting.facts import Fact


def read(notice: Notice) -> list[Fact] | None:
    details = notice.details
    if notice.is_tool("subagent") and details.get("status") == "started":
        return notice.claim_files([details.get("sessionFile")], details) or None
    if notice.is_tool("subagent_resume"):
        return notice.claim_files([details.get("sessionPath")], details) or None
    return None


SOURCE = Source("pi-herdr-agents", read, rank=10)
