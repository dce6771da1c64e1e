"""Fuzz the entry and delegation readers with atheris. Arguments go to libFuzzer."""

import json
import logging
import math
import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["otel_pi"]):
    from otel_pi.accounting.delegation.dispatch import all_sources
    from tests.kit.books import Books

    all_sources()

from tests.kit import subagents
from tests.kit.sessions import Session, line, usage

ODD = [
    None,
    True,
    -1,
    0.5,
    2**64,
    1e308,
    "",
    "\0",
    "\ud800",
    "../..",
    "/",
    "x" * 5000,
    [],
    {},
    [{}],
    [[]],
]


def seeds(folder):
    for delegate in subagents.ALL:
        session = Session(folder / "sessions", live=False)
        session.message(
            "system",
            content="",
            sections={"skills": "<skill><name>a</name></skill>"},
            toolsAdded=[{"name": "a"}],
        )
        session.run()
        delegate(session, 10, 0.5)
        session.entry("compaction", summary="", usage=usage(1), tokensBefore=1)
        session.entry(
            "child_usage_attributed",
            targetId=session.leaf,
            childUsage=usage(1),
            aggregateUsage=usage(2),
        )
        data = {"event": "request", "hash": "a", "statuses": [429], "firstTokenMs": 1}
        session.entry("custom", customType="otel-pi", data=data)
        yield b"".join(map(line, session.entries))


def mutate(data, max_size, seed):
    """Mostly swap one value for an odd one, since most changes of bytes only break the JSON."""
    rng, lines = random.Random(seed), data.split(b"\n")
    index = rng.randrange(len(lines))
    try:
        parent, key = [json.loads(lines[index])], 0
    except (ValueError, RecursionError):
        return atheris.Mutate(data, max_size)
    if rng.random() < 0.2:
        return atheris.Mutate(data, max_size)
    top = parent
    while isinstance(value := parent[key], dict | list) and value and rng.random() < 0.9:
        parent, key = (
            value,
            rng.choice(list(value) if isinstance(value, dict) else range(len(value))),
        )
    parent[key] = rng.choice(ODD)
    lines[index] = json.dumps(top[0]).encode()
    return b"\n".join(lines)[:max_size]


def check(data):
    """Any bytes leave the totals finite, and leave the call after them counted."""
    with tempfile.TemporaryDirectory() as folder:
        books = Books(Path(folder))
        session = Session(books.root, name="session.jsonl")
        session.path.write_bytes(data + b"\n")
        Session(books.root, cwd="/canary").reply(123, 0.5, responseId="canary")
        rows = {row["id"]: row for row in books.report("project")["rows"]}
        assert rows["canary"]["cost_usd"] == 0.5
        assert all(math.isfinite(value) and value >= 0 for value in books.counters().values())
        assert all(span.step.start >= 0 for span in books.new_spans())
        books.close()


def main():
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(seeds(Path(folder))):
            Path(folder, f"seed-{number}").write_bytes(seed)
        atheris.Setup([*sys.argv, "-max_len=20000", folder], check, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
