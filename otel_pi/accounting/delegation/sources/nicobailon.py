"""nicobailon's pi-subagents and its forks: statements, and a file for each child."""

import re

from otel_pi.accounting.delegation import link_keys, values
from otel_pi.accounting.delegation.source import Notice, Source
from otel_pi.accounting.delegation.values import Json
from otel_pi.accounting.facts import Fact, Statement


def read(notice: Notice) -> list[Fact] | None:
    details = notice.details
    if notice.is_message("subagent-slash-result"):
        details = values.table(values.table(details.get("result")).get("details"))
    elif not _is_result(notice):
        return None
    return [
        _statement(notice, run, position, result)
        for run in (details, *values.tables(details.get("completions")))
        for position, result in enumerate(values.tables(run.get("results")))
    ]


def _is_result(notice: Notice) -> bool:
    details = notice.details
    if notice.form == "tool" and details.get("mode") == "management" and "completions" in details:
        # The wait tool's name is configurable.
        return True
    return notice.is_tool("subagent") and (
        isinstance(details.get("runId"), str)
        or details.get("mode") in ("management", "workflow")
        or any("sessionFile" in result for result in values.tables(details.get("results")))
    )


def _statement(notice: Notice, run: Json, position: int, result: Json) -> Statement:
    run_id = values.safe_id(result.get("runId") or run.get("runId")) or str(notice.key)
    file = values.path(result.get("sessionFile"))
    index = result["index"] if type(result.get("index")) is int else position
    # A run's own folder names it the same way whether or not the result gives the file.
    if in_folder := re.fullmatch(r"(.*[/\\]run-\d+)[/\\]session\.jsonl", file):
        link_key = link_keys.of_folder(in_folder[1])
    else:
        link_key = link_keys.of_path(file) or link_keys.of_folder(
            f"{notice.parent.stem}/{run_id}/run-{index}"
        )
    usage = values.usage(result.get("usage"))
    return notice.statement(link_key, usage, result, run=run_id, claim=link_key, follow=file)


SOURCE = Source("pi-subagents", read, rank=40)
