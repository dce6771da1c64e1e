"""Read what is new in one file, and prepare it for the ledger."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from otel_pi import limits
from otel_pi.accounting.calls import spend_of
from otel_pi.accounting.delegation import link_keys
from otel_pi.accounting.delegation.dispatch import parent_hint_in_path
from otel_pi.accounting.delegation.tree import parent_link_key
from otel_pi.accounting.facts import CACHE_WARM, Call
from otel_pi.accounting.fold import Fold, ParserState, entry_time
from otel_pi.accounting.spend import Spend
from otel_pi.ledger.packing import PackedFacts, pack
from otel_pi.ledger.sessions import Description
from otel_pi.sessions.blocks import Position, Reader
from otel_pi.sessions.decode import Flaw, find_header
from otel_pi.sessions.entries import ChildUsage
from otel_pi.sessions.lines import LineReader, Place
from otel_pi.sessions.projects import is_excluded, project_of
from otel_pi.sessions.scan import Found
from otel_pi.text import well_formed

if TYPE_CHECKING:
    from otel_pi.accounting.detail import Detail

# A longer file takes several jobs, which bounds both memory and the size of a transaction.
JOB_BYTES = 16 * limits.MIB
JOB_FLAWS = 10_000
# Opening and storing a file costs about as much as decoding this many bytes.
FILE_OVERHEAD_BYTES = 32 * 1024


class Cursor(Place):
    parser: ParserState
    # What the detail pass remembers, if it has read up to here.
    notes: bytes = b""


class Job(Struct, gc=False):
    path: str
    found: Found
    cursor: bytes | None
    exclude: Sequence[str]
    unread: int
    # Whether to measure message bodies too. That needs the same of all that came before.
    detailed: bool = False

    @property
    def weight(self) -> int:
        return min(self.unread, JOB_BYTES) + FILE_OVERHEAD_BYTES


class Reading(Struct, array_like=True, gc=False):
    flaws: list[Flaw]
    cursor: bytes | None = None
    finished: bool = True
    session: Description | None = None
    packed: PackedFacts | None = None
    has_detail: bool = False
    excluded: bool = False
    error: str = ""


decode_cursor = msgspec.msgpack.Decoder(Cursor).decode


def cursor_at_start(session_id: str, cwd: str, started: int) -> bytes:
    """It says whose file this is, in case the header goes missing."""
    return msgspec.msgpack.encode(
        Cursor(Position(), b"", 0, 0, ParserState(session_id, cwd, started))
    )


def without_names(packed: bytes) -> bytes:
    """The cursor of a forgotten session, whose file is read on only for its keys."""
    cursor = decode_cursor(packed)
    parser = ParserState(cursor.parser.session_id, cursor.parser.cwd, cursor.parser.started)
    return msgspec.msgpack.encode(msgspec.structs.replace(cursor, parser=parser, notes=b""))


def read_job(job: Job, restated: dict[str, Spend] | None = None) -> Reader[Reading]:
    """A file that did anything but grow is read from its start. Copies add nothing."""
    cursor, lines = decode_cursor(job.cursor) if job.cursor else None, LineReader(job.found)
    resumed = cursor if (yield from lines.resume(cursor)) else None
    stop_at = lines.position.offset + JOB_BYTES
    has_block = yield from lines.advance()
    parser = resumed.parser if resumed else _begin(job, lines, cursor)
    if parser is None:
        return Reading(lines.flaws, job.cursor)
    if is_excluded(job.exclude, job.path, parser.cwd):
        return Reading([], job.cursor, excluded=True)

    if not resumed:
        parser.restated = restated or {}
    fold, detail = Fold(parser, job.path), _detail_pass(job, parser, resumed)
    while has_block:
        if detail:
            detail.feed(fold, lines.lines())
        else:
            fold.feed(lines.entries())
        if lines.position.offset >= stop_at or len(lines.flaws) >= JOB_FLAWS:
            break
        has_block = yield from lines.advance()

    # Prime rewrites replies to include their children's usage, and says so only further on.
    may_be_restated = not (resumed or restated) and (fold.has_child_usage or not lines.is_finished)
    if may_be_restated and (restated := (yield from _restated_usage(job.found))):
        return (yield from read_job(job, restated))
    place = yield from lines.place()
    if (yield from lines.was_rewritten()):
        return Reading([], finished=False)

    for statement in fold.statements:
        statement.claim = _real(statement.claim)
    notes = detail.saved() if detail else b""
    saved = Cursor(place.position, place.checksum, place.inode, place.size, parser, notes)
    return Reading(
        lines.flaws,
        msgspec.msgpack.encode(saved),
        lines.is_finished,
        _describe(job, fold, appended=resumed is not None),
        pack(fold.facts) if fold.facts else None,
        has_detail=detail is not None,
    )


def _begin(job: Job, lines: LineReader, cursor: Cursor | None) -> ParserState | None:
    """The state at the start of a file, or None if the file is no session."""
    before_header: list[Flaw] = []
    if header := find_header(lines.block.lines, before_header):
        name = well_formed(os.path.basename(job.path).removesuffix(".jsonl"))
        session_id = (header.id or name)[: limits.NAME_CHARACTERS]
        started = entry_time(header) or min(job.found.modified, limits.LATEST_MS - 1)
        parent = _real(parent_link_key(header.parent_session or header.branched_from))
        hint = parent_hint_in_path(job.path)
        return ParserState(session_id, header.cwd, started, parent, parent_hint=hint)
    if cursor:
        # Pi recreates a file that is deleted while in use, without its header.
        return cursor.parser
    if before_header or lines.block.too_long:
        detail = "the first line is not a session header in UTF-8 JSON, so the file is not read"
        lines.flaws[:] = [Flaw(0, "no_header", detail)]
    return None


def _detail_pass(job: Job, parser: ParserState, resumed: Cursor | None) -> "Detail | None":
    if not job.detailed or (resumed and not resumed.notes):
        return None
    from otel_pi.accounting.detail import Detail
    from otel_pi.sessions.packages import installation

    installed = installation(job.found.agent, parser.cwd, job.path)
    return Detail(resumed.notes if resumed else b"", parser.cwd, installed)


def _restated_usage(found: Found) -> Reader[dict[str, Spend]]:
    restated: dict[str, Spend] = {}
    lines = LineReader(found)
    while (yield from lines.advance()):
        for entry in lines.entries() if lines.holds(b'"child_usage_attributed"') else ():
            if isinstance(entry, ChildUsage) and entry.aggregate_usage and entry.child_usage:
                own = spend_of(entry.aggregate_usage).beyond(spend_of(entry.child_usage))
                restated.setdefault(entry.target_id, own)
    return restated


def _real(link_key: str) -> str:
    """Files are known by their real paths; on macOS even `/tmp` is a link."""
    for kind, link_key_of in (
        (link_keys.PATH, link_keys.of_path),
        (link_keys.FOLDER, link_keys.of_folder),
    ):
        path = link_key.removeprefix(kind)
        if link_key.startswith(kind) and os.path.isabs(path) and "\0" not in path:
            return link_key_of(os.path.realpath(path))
    return link_key


def _describe(job: Job, fold: Fold, appended: bool) -> Description:
    parser = fold.parser
    activity = (f.at for f in reversed(fold.facts) if type(f) is not Call or f.kind != CACHE_WARM)
    active_at = next(activity, None)
    return Description(
        parser.session_id,
        parser.cwd,
        job.found.agent,
        project_of(parser.cwd),
        parser.started,
        active_at and (max(active_at, parser.started) if parser.inherits else active_at),
        fold.name,
        parser.provider,
        parser.model,
        parser.parent if parser.inherits is False else "",
        parser.parent_hint,
        appended,
    )
