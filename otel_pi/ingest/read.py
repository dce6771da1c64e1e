"""Read what is new in one file, and prepare it for the ledger."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from otel_pi import limits
from otel_pi.accounting.calls import spend_of
from otel_pi.accounting.delegation import marks
from otel_pi.accounting.delegation.dispatch import marker_in_path
from otel_pi.accounting.delegation.tree import parent_mark
from otel_pi.accounting.facts import CACHE_WARM, Call
from otel_pi.accounting.fold import Carried, Fold, entry_time
from otel_pi.accounting.spend import Spend
from otel_pi.ledger.packing import Parcel, make_parcel
from otel_pi.ledger.sessions import Description
from otel_pi.sessions.blocks import Block, Position, Reader, next_block, read_mark
from otel_pi.sessions.decode import Flaw, decode_block, decode_lines, find_header
from otel_pi.sessions.entries import ChildUsage
from otel_pi.sessions.projects import is_excluded, project_of
from otel_pi.sessions.scan import Found
from otel_pi.text import well_formed

if TYPE_CHECKING:
    from otel_pi.accounting.detail import Detail

# A longer file takes several jobs, which bounds both memory and the size of a transaction.
JOB_BYTES = 16 * limits.MIB
JOB_FLAWS = 10_000


class Place(Struct, array_like=True):
    """Where reading goes on, and how to tell that the bytes before that are still the same."""

    position: Position
    mark: bytes
    inode: int
    size: int


class Cursor(Place):
    carried: Carried
    # The notes of the detail pass, if that read up to here.
    notes: bytes = b""


class Job(Struct, gc=False):
    path: str
    found: Found
    cursor: bytes | None
    exclude: Sequence[str]
    unread: int
    detailed: bool = False


class Reading(Struct, array_like=True, gc=False):
    flaws: list[Flaw]
    cursor: bytes | None = None
    finished: bool = True
    session: Description | None = None
    parcel: Parcel | None = None
    error: str = ""


decode_cursor = msgspec.msgpack.Decoder(Cursor).decode


def read_job(job: Job) -> Reader[Reading]:
    found, flaws = job.found, list[Flaw]()
    cursor = decode_cursor(job.cursor) if job.cursor else None
    resumed = cursor is not None and (yield from only_grew(cursor, found))
    position = cursor.position if cursor and resumed else Position()
    block = yield from next_block(position, found.size)
    carried = cursor.carried if cursor and resumed else _begin(job, block, cursor, flaws)
    if carried is None or is_excluded(job.exclude, job.path, carried.cwd):
        return Reading(flaws, job.cursor)

    fold = Fold(carried, job.path)
    start = position.offset
    detail = None
    if job.detailed:
        detail = yield from _begin_detail(job, carried, cursor if resumed else None)
    # Prime rewrites replies to include their children's usage, and says so only further on.
    must_look_ahead = not resumed
    while block:
        if block.too_long:
            cause = f"the line is longer than {limits.LINE_BYTES // limits.MIB} MiB"
            flaws.append(Flaw(position.offset, "too_long", cause))
        if detail:
            detail.feed(fold, decode_lines(block.lines, position.offset, flaws))
        else:
            fold.feed(decode_block(block.lines, position.offset, flaws))
        if must_look_ahead and (found.size > JOB_BYTES or fold.has_child_usage):
            must_look_ahead = False
            if restated := (yield from _restated_usage(found.size)):
                position = Position()
                block = yield from next_block(position, found.size)
                if (carried := _begin(job, block, cursor, [])) is None:
                    return Reading([], job.cursor)
                carried.restated, fold = restated, Fold(carried, job.path)
                detail = detail and (yield from _begin_detail(job, carried, None))
                continue
        position = block.after
        if position.offset - start >= JOB_BYTES or len(flaws) >= JOB_FLAWS:
            break
        block = yield from next_block(position, found.size)

    mark = yield from read_mark(position.offset)
    if cursor and resumed and cursor.mark != (yield from read_mark(start)):
        # Rewritten while it was being read. Its stamp has changed, so it will be read again.
        return Reading([], job.cursor)
    finished = block is None or position.offset >= found.size
    size = found.size if finished else position.offset
    for report in fold.reports:
        report.claim = _real(report.claim)
    notes = detail.saved() if detail else b""
    return Reading(
        flaws,
        msgspec.msgpack.encode(Cursor(position, mark, found.inode, size, fold.carried, notes)),
        finished,
        _describe(job, fold, resumed),
        make_parcel(fold.facts) if fold.facts else None,
    )


def only_grew(cursor: Place, found: Found) -> Reader[bool]:
    """Otherwise the file is read from its start, which is safe, since copies add nothing."""
    if found.inode != cursor.inode or found.size <= cursor.size or not cursor.position.offset:
        return False
    return cursor.mark == (yield from read_mark(cursor.position.offset))


def _begin(
    job: Job, block: Block | None, cursor: Cursor | None, flaws: list[Flaw]
) -> Carried | None:
    """The state at the start of a file, or None if the file is no session."""
    before_header: list[Flaw] = []
    if header := find_header(block.lines, before_header) if block else None:
        name = well_formed(os.path.basename(job.path).removesuffix(".jsonl"))
        session_id = (header.id or name)[: limits.NAME_CHARACTERS]
        started = entry_time(header) or min(job.found.modified, limits.LATEST_MS - 1)
        parent = _real(parent_mark(header.parent_session or header.branched_from))
        return Carried(session_id, header.cwd, started, parent, marker=marker_in_path(job.path))
    if cursor:
        # Pi recreates a file that is deleted while in use, without its header.
        cursor.carried.restated = {}
        return cursor.carried
    if before_header or (block and block.too_long):
        detail = "the first line is not a session header in UTF-8 JSON, so the file is not read"
        flaws.append(Flaw(0, "no_header", detail))
    return None


def _begin_detail(job: Job, carried: Carried, resumed: Cursor | None) -> Reader["Detail"]:
    from otel_pi.accounting.detail import Detail
    from otel_pi.sessions.packages import installation

    installed = installation(job.found.agent, carried.cwd, job.path)
    detail = Detail(resumed.notes if resumed else b"", carried.cwd, installed)
    if resumed and not resumed.notes:
        position = Position()
        while block := (yield from next_block(position, resumed.position.offset)):
            detail.recall(block.lines)
            position = block.after
    return detail


def _restated_usage(size: int) -> Reader[dict[str, Spend]]:
    restated: dict[str, Spend] = {}
    position = Position()
    while block := (yield from next_block(position, size)):
        position = block.after
        # In CPython, searching backwards is four times faster for a needle like this.
        if bytes(block.lines).rfind(b'"child_usage_attributed"') < 0:
            continue
        for entry in decode_block(block.lines, 0, []):
            if isinstance(entry, ChildUsage) and entry.aggregate_usage and entry.child_usage:
                own = spend_of(entry.aggregate_usage).beyond(spend_of(entry.child_usage))
                restated.setdefault(entry.target_id, own)
    return restated


def _real(mark: str) -> str:
    """Files are known by their real paths; on macOS even `/tmp` is a link."""
    for kind, mark_of in ((marks.PATH, marks.of_path), (marks.FOLDER, marks.of_folder)):
        path = mark.removeprefix(kind)
        if mark.startswith(kind) and os.path.isabs(path) and "\0" not in path:
            return mark_of(os.path.realpath(path))
    return mark


def _describe(job: Job, fold: Fold, appended: bool) -> Description:
    carried = fold.carried
    activity = (f.at for f in reversed(fold.facts) if type(f) is not Call or f.kind != CACHE_WARM)
    active_at = next(activity, None)
    return Description(
        carried.session_id,
        carried.cwd,
        job.found.agent,
        project_of(carried.cwd),
        carried.started,
        active_at and (max(active_at, carried.started) if carried.inherits else active_at),
        fold.name,
        carried.provider,
        carried.model,
        carried.parent if carried.inherits is False else "",
        carried.marker,
        appended,
    )
