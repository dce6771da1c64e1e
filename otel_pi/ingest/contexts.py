"""Read a session's context from its file, and keep up with what is appended."""

from collections.abc import Mapping
from typing import NamedTuple

from otel_pi.accounting.context.replay import Replay
from otel_pi.accounting.context.sources import Sources, label_of
from otel_pi.ingest.read import Place, only_grew
from otel_pi.ledger.sessions import Session
from otel_pi.sessions.blocks import Position, Reader, next_block, read_mark, read_with
from otel_pi.sessions.decode import decode_lines
from otel_pi.sessions.packages import installation
from otel_pi.sessions.scan import Found


class Share(NamedTuple):
    """One cause of the tokens in every request."""

    kind: str
    name: str
    # The name, without any path of this machine.
    label: str
    source: str
    tokens: int


class Context(NamedTuple):
    # The largest first. None where the file does not hold the system prompt.
    static: list[Share] | None = None
    tokens: int | None = None
    # These two come from the Pi extension.
    window: int = 0
    pi_version: str = ""


class ContextFollower:
    def __init__(self) -> None:
        self._replay = Replay()
        self._place: Place | None = None
        self._seen: tuple[str, int] | None = None
        self._context: Context | None = None

    def read(self, session: Session, files: Mapping[str, Found]) -> Context | None:
        """From the last written of the session's files. None if that cannot be read."""
        path = max(files, key=lambda path: files[path].modified, default=None)
        if path is None:
            return None
        if self._seen != (path, files[path].stamp):
            self._seen = path, files[path].stamp
            try:
                read_with(path, self._catch_up(files[path]))
            except OSError:
                self._place = self._context = None
            else:
                self._context = self._describe(session, path)
        return self._context

    def _catch_up(self, found: Found) -> Reader[None]:
        if self._place and (yield from only_grew(self._place, found)):
            position = self._place.position
        else:
            position, self._replay = Position(), Replay()
        while block := (yield from next_block(position, found.size)):
            for line in decode_lines(block.lines, position.offset, []):
                self._replay.add(line)
            position = block.after
        mark = yield from read_mark(position.offset)
        self._place = Place(position, mark, found.inode, found.size)

    def _describe(self, session: Session, path: str) -> Context:
        replay, static = self._replay, None
        setup, tools, skills = replay.inventory or (None, {}, {})
        if replay.prompt:
            sources = Sources(installation(session.agent, session.cwd, path), tools, skills)
            static = [
                Share(i.kind, i.name, label_of(i, session.cwd), sources.of(i), i.tokens)
                for i in replay.prompt.items()
            ]
            static.sort(key=lambda share: (-share.tokens, share.name))
        version = setup.version if setup else ""
        return Context(static or None, replay.context_tokens(), replay.observed_window, version)
