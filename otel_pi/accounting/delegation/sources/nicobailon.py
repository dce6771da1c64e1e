"""nicobailon's pi-subagents and its forks: statements, and a file for each child."""

import re

from otel_pi.accounting.delegation import link_keys, values
from otel_pi.accounting.delegation.source import Mention, Source
from otel_pi.accounting.delegation.values import Json
from otel_pi.accounting.facts import Fact, Statement
from otel_pi.sessions.names import stem_of


def read(mention: Mention) -> list[Fact] | None:
    details = mention.details
    if mention.is_message("subagent-slash-result"):
        details = values.table(values.table(details.get("result")).get("details"))
    elif not _is_result(mention):
        return None
    return [
        _statement(mention, run, position, result)
        for run in (details, *values.tables(details.get("completions")))
        for position, result in enumerate(values.tables(run.get("results")))
    ]


def _is_result(mention: Mention) -> bool:
    details = mention.details
    if mention.form == "tool" and details.get("mode") == "management" and "completions" in details:
        # The wait tool's name is configurable.
        return True
    return mention.is_tool("subagent") and (
        isinstance(details.get("runId"), str)
        or details.get("mode") in ("management", "workflow")
        or any("sessionFile" in result for result in values.tables(details.get("results")))
    )


def _statement(mention: Mention, run: Json, position: int, result: Json) -> Statement:
    run_id = values.safe_id(result.get("runId") or run.get("runId")) or str(mention.key)
    file = values.path(result.get("sessionFile"))
    index = result["index"] if type(result.get("index")) is int else position
    # A run's own folder names it the same way whether or not the result gives the file.
    if in_folder := re.fullmatch(r"(.*[/\\]run-\d+)[/\\]session\.jsonl", file):
        link_key = link_keys.of_folder(in_folder[1])
    else:
        link_key = link_keys.of_path(file) or link_keys.of_folder(
            f"{stem_of(mention.parent.path)}/{run_id}/run-{index}"
        )
    usage = values.usage(result.get("usage"))
    return mention.statement(link_key, usage, result, run=run_id, claim=link_key, follow=file)


SOURCE = Source("pi-subagents", read, rank=40)
