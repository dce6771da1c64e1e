"""Pi Fabric: run records anywhere in a result, and an export file whose id is the run's."""

import re
from collections.abc import Iterator

from otel_pi import limits
from otel_pi.accounting.delegation import link_keys, values
from otel_pi.accounting.delegation.source import Mention, Source
from otel_pi.accounting.delegation.values import Json
from otel_pi.accounting.facts import Fact

RUN_ID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
RECORD_FIELDS = ("name", "status", "runner", "task", "cwd")


def read(mention: Mention) -> list[Fact] | None:
    places: list[object]
    if mention.is_message("pi-fabric-agent-complete"):
        places = [mention.details]
    elif mention.is_tool("fabric_exec"):
        places = [
            audit.get("result")
            for audit in values.tables(mention.details.get("audits"))
            if audit.get("provider") == "agents" and audit.get("success") is True
        ]
        places.append(_parse_text(mention.text))
    else:
        return None
    return [
        mention.statement(
            f"fabric:{run}",
            values.usage(record.get("usage")),
            record | {"agent": record.get("name")},
            claim=link_keys.of_id(run),
        )
        for run, record in _records(places)
    ] or None


def _parse_text(text: str) -> object:
    if (document := values.parse(text)) is not None:
        return document
    if "runner:" not in text and "runId:" not in text:
        return None
    import yaml

    try:
        return yaml.safe_load(text)
    # PyYAML lets the last three through where a value does not fit its tag, as in `!!bool 2`.
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError):
        return None


def _records(places: list[object]) -> Iterator[tuple[str, Json]]:
    # YAML aliases can repeat one object without end.
    visited: set[int] = set()
    for _ in range(limits.STATEMENT_NESTING):
        deeper: list[object] = []
        for value in places:
            if not isinstance(value, dict | list) or id(value) in visited:
                continue
            visited.add(id(value))
            deeper += value.values() if isinstance(value, dict) else value
            if isinstance(value, dict) and (run := _run_id(value)):
                yield run, value
        places = deeper


def _run_id(record: Json) -> str:
    if all(isinstance(record.get(key), str) for key in RECORD_FIELDS):
        run = values.name(record.get("id"))
    else:
        run = values.name(record.get("runId")) if "usage" in record else ""
    return run if RUN_ID.fullmatch(run) else ""


SOURCE = Source("pi-fabric", read)
