"""@henryqw/pi-subagent in direct mode: files in the temporary folder, and no figures."""

from otel_pi.accounting.delegation import values
from otel_pi.accounting.delegation.source import Notice, Source
from otel_pi.accounting.facts import Fact


def read(notice: Notice) -> list[Fact] | None:
    details = notice.details
    if notice.is_tool("delegate_task") or notice.is_data("subagent-direct-tab"):
        return notice.claim_files([details.get("sessionFile")]) or None
    if notice.is_message("subagent-direct-result"):
        tabs = values.tables(details.get("tabs"))
        return notice.claim_files(tab.get("sessionFile") for tab in tabs)
    return None


SOURCE = Source("henryqw", read)
