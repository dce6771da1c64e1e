"""pi-better-subagents: run ids in the receipt's text, and files in the temporary folder."""

import os
import re
from collections.abc import Iterator

from otel_pi.accounting.delegation import link_keys
from otel_pi.accounting.delegation.source import Mention, Places, Source
from otel_pi.accounting.facts import Fact

RUN_ID = r"(sa_[0-9a-z]+_\d+)"
RECEIPTS = {
    "subagent_spawn": rf"\ASubagent launched: (.*) id={RUN_ID} \(pid",
    "subagent_spawn_batch": rf"(?m)^• (.*) → {RUN_ID}\b",
}


def read(mention: Mention) -> list[Fact] | None:
    if not mention.is_tool(*RECEIPTS):
        return None
    return [
        mention.statement(
            f"better:{run}", about={"agent": name}, claim=link_keys.of_id(run), follow=run
        )
        for name, run in re.findall(RECEIPTS[mention.name], mention.text)
    ] or None


def locate(run: str, places: Places) -> Iterator[str]:
    for temp in places.temps:
        sessions = os.path.join(temp, "pi-better-subagents", "sessions")
        yield os.path.join(sessions, run)
        yield from places.ending_in(sessions, f"_{run}.jsonl")


SOURCE = Source("pi-better-subagents", read, locate=locate)
