"""@henryqw/pi-subagent in direct mode: files in the temporary folder, and no figures."""

from otel_pi.accounting.delegation import values
from otel_pi.accounting.delegation.source import Mention, Source
from otel_pi.accounting.facts import Fact


def read(mention: Mention) -> list[Fact] | None:
    details = mention.details
    if mention.is_tool("delegate_task") or mention.is_data("subagent-direct-tab"):
        return mention.claim_files([details.get("sessionFile")]) or None
    if mention.is_message("subagent-direct-result"):
        tabs = values.tables(details.get("tabs"))
        return mention.claim_files(tab.get("sessionFile") for tab in tabs)
    return None


SOURCE = Source("henryqw", read)
