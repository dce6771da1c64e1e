"""Read files once more, for what their first read left out.

That is the detail of a large catch-up, and after an upgrade whatever the older format did not
store. A second read has a cursor of its own, so the first goes on following the file meanwhile.
"""

from collections.abc import Collection
from typing import NamedTuple

from otel_pi.accounting.detail import differs_in_sums, filled_in
from otel_pi.accounting.facts import Fact, Statement
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ingest.jobs import Job
from otel_pi.ingest.read import Reading, offset_of, saved_cursor
from otel_pi.ingest.record import judged_by_memory, record_facts, record_flaws, record_place
from otel_pi.ingest.workers import read_all
from otel_pi.ledger import files, meta, pending, rollups, segments, statements
from otel_pi.ledger.files import KnownFile
from otel_pi.ledger.packing import PackedFacts, decompress_facts
from otel_pi.progress import Progress, no_progress
from otel_pi.sessions.scan import find_file


class _Plan(NamedTuple):
    jobs: list[Job]
    # Each file as the ledger had it when its job was made.
    known: dict[str, KnownFile]


def read_again(
    ingest: Ingest,
    sessions: Collection[int] | None = None,
    progress: Progress = no_progress,
    in_background: bool = False,
) -> None:
    """For some sessions or all. In the background it takes one core, and short transactions."""
    ledger = ingest.ledger
    while (plan := _plan(ingest, sessions)).jobs:
        for batch, readings in read_all(plan.jobs, ingest.with_workers, progress, in_background):
            with ledger.writing():
                for job, reading in zip(batch, readings, strict=True):
                    _record(ingest, job, reading, plan.known[job.path])
    if not pending.is_settled(ledger):
        ingest.catch_up(())
    if sessions is None and meta.read(ledger).must_fill_in:
        with meta.changing(ledger) as values:
            values.must_fill_in = False


def _plan(ingest: Ingest, sessions: Collection[int] | None) -> _Plan:
    ledger, plan, gone = ingest.ledger, _Plan([], {}), []
    with ledger.reading():
        wanted = [None] if sessions is None else sessions
        for path, agent in (found for n in wanted for found in files.to_read_again(ledger, n)):
            found, known = find_file(path, agent), files.known(ledger, path)
            if found is None or known is None:
                gone.append(path)
                continue
            cursor = saved_cursor(ledger, known.second_cursor, known.session)
            plan.known[path] = known
            plan.jobs.append(Job(path, found, cursor, ingest.settings.exclude, found.size, True))
    if gone:
        with ledger.writing():
            for path in gone:
                files.put_off_second_read(ledger, path)
    return plan


def _record(ingest: Ingest, job: Job, reading: Reading, planned: KnownFile) -> None:
    ledger, path = ingest.ledger, job.path
    known = files.known(ledger, path)
    if known is None or known.second_cursor != planned.second_cursor:
        # Another process has done this part.
        return
    reading = judged_by_memory(ledger, job, reading)
    if reading.error or reading.excluded_folder is not None:
        files.put_off_second_read(ledger, path)
        return
    if reading.session is None:
        files.save_second_cursor(ledger, path, None if reading.finished else files.FROM_THE_START)
        return
    # These lines are not the file's newest, so they do not say what the session is doing now.
    reading.session.appended = False
    session = record_facts(ledger, job, reading, ingest.tariff)
    if session:
        for packed in reading.parts:
            _fill_in(ingest, session, packed)
    record_flaws(ledger, path, session, reading.flaws)
    is_behind = known.cursor != planned.cursor and offset_of(known.cursor) > offset_of(
        reading.cursor
    )
    if is_behind or not reading.finished:
        files.save_second_cursor(ledger, path, reading.cursor)
    else:
        files.save_second_cursor(ledger, path, None)
        reading.has_detail = True
        record_place(ledger, path, reading, session, job.found.stat_signature)


def _fill_in(ingest: Ingest, session: int, packed: PackedFacts) -> None:
    ledger = ingest.ledger
    fresh = {fact.key: fact for fact in decompress_facts(packed.facts)}
    changes_sums = False

    def revised(stored: Fact) -> Fact:
        nonlocal changes_sums
        filled = filled_in(stored, fresh.get(stored.key))
        changes_sums = changes_sums or differs_in_sums(stored, filled)
        return filled

    has_changed = segments.revise(ledger, session, revised, packed.first_at, packed.last_at)
    # Detail changes no total, but what an older format lacked can.
    if changes_sums or (has_changed and meta.read(ledger).must_fill_in):
        owned = segments.owned_facts(ledger, session)
        statements.add(ledger, session, [fact for fact in owned if type(fact) is Statement])
        rollups.rebuild(ledger, session, ingest.tariff)
        pending.unsettle(ledger, [session])
