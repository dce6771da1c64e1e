"""A session's facts with the detail that the first read of a large history leaves out."""

from collections.abc import Iterator
from contextlib import suppress
from heapq import merge

from otel_pi.accounting.facts import Call, Fact, Prompt, ShellCommand, Tool
from otel_pi.ingest.read import Job, read_job
from otel_pi.ledger import files, segments
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.packing import unpack_facts
from otel_pi.ledger.sessions import Session
from otel_pi.sessions.blocks import read_with
from otel_pi.sessions.scan import Found, Scan

_WITH_INTAKE = (Tool, Prompt, ShellCommand)


def files_of(ledger: Ledger, session: Session) -> dict[str, Found]:
    """Those of the session's files that still exist."""
    scan = Scan()
    for path in files.paths_of(ledger, session.number):
        scan.add(path, session.agent, depth=0)
    return scan.files


def detailed_facts(ledger: Ledger, session: Session) -> list[Fact]:
    """The facts that the session owns, in order. The ledger has the last word on every figure."""
    with ledger.reading():
        owned = list(segments.owned(ledger, session.number))
    facts = [fact for segment in owned if not segment.derived for fact in segment.facts]
    _add_detail(facts, files_of(ledger, session))
    derived = [fact for segment in owned if segment.derived for fact in segment.facts]
    return list(merge(facts, sorted(derived, key=_time), key=_time))


def _time(fact: Fact) -> int:
    return fact.at


def _add_detail(facts: list[Fact], found: dict[str, Found]) -> None:
    by_key = {fact.key: fact for fact in facts}
    for path in found:
        with suppress(OSError):
            for again in _read(path, found[path]):
                fact = by_key.pop(again.key, None)
                if isinstance(fact, Call) and isinstance(again, Call):
                    fact.thinking, fact.rebased = again.thinking, again.rebased
                elif isinstance(fact, _WITH_INTAKE) and isinstance(again, _WITH_INTAKE):
                    fact.intake = again.intake


def _read(path: str, found: Found) -> Iterator[Fact]:
    cursor, finished = None, False
    while not finished:
        reading = read_with(path, read_job(Job(path, found, cursor, (), found.size, True)))
        cursor, finished = reading.cursor, reading.finished
        if reading.parcel:
            yield from unpack_facts(reading.parcel.facts)
