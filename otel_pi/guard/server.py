"""Answer one Pi process's questions, over standard input and output."""

import logging
import os
import signal
import sys
from contextlib import suppress
from functools import cached_property

import msgspec

from otel_pi import clock
from otel_pi.errors import UserError
from otel_pi.guard import spool
from otel_pi.guard.budget import Json
from otel_pi.guard.follow import Follower
from otel_pi.guard.judge import Case
from otel_pi.guard.protocol import PiSession, Question
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ingest.discover import SPOOL
from otel_pi.ledger import files, sessions
from otel_pi.ledger.database import FILE_NAME, Ledger, LedgerError
from otel_pi.settings import Settings, config_path, load_settings, state_folder

log = logging.getLogger(__name__)

# Past this, a verdict goes by what the ledger holds, which is better than none.
LOCK_WAIT_SECONDS = 2.0


def serve_stdio(budget_config: str | None) -> None:
    # Ctrl-C reaches Pi's children too. This one ends when Pi closes its input.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    guard = Guard(budget_config)
    with suppress(BrokenPipeError):
        for line in sys.stdin.buffer:
            sys.stdout.buffer.write(msgspec.json.encode(guard.reply_to(line)) + b"\n")
            sys.stdout.buffer.flush()
            guard.tidy()


class Guard:
    def __init__(self, budget_config: str | None) -> None:
        self._budget_config = budget_config
        self._spool_folder = os.path.realpath(os.path.join(state_folder(), SPOOL))
        self._spools: dict[str, spool.Spool] = {}
        self._settings: Settings | None = None
        self._config_stamps: list[tuple[int, int, int] | None] = []
        self._request_is_out = False

    def reply_to(self, line: bytes) -> Json:
        reply: Json = {"id": None}
        try:
            message = msgspec.json.decode(line, type=Json)
            reply["id"] = message.get("id")
            return reply | self._answer(msgspec.convert(message, Question))
        except (UserError, msgspec.DecodeError) as error:
            return reply | {"failure": str(error)}
        except Exception as error:
            log.exception("unexpected error")
            return reply | {"failure": f"unexpected {type(error).__name__}: {error}"}

    def tidy(self) -> None:
        """Do the slow work while Pi waits for its model anyway."""
        if self._request_is_out and self._follower.is_stale:
            with suppress(LedgerError):
                self._follower.rescan()
                spool.prune(self._spool_folder, self._follower.ingest.files)
        self._request_is_out = False

    @cached_property
    def _follower(self) -> Follower:
        assert self._settings
        ledger = Ledger(os.path.join(state_folder(), FILE_NAME), LOCK_WAIT_SECONDS)
        return Follower(Ingest(ledger, self._settings))

    def _answer(self, asked: Question) -> Json:
        path = self._file_of(asked.session)
        problems = self._reload_settings()
        follower = self._follower
        follower.must_rescan |= asked.op == "command"
        try:
            follower.catch_up(path)
        except LedgerError as error:
            problems.append(f"{error}; the latest spend is not counted yet")
        ingest = follower.ingest
        with ingest.ledger.reading():
            number = path and files.session_at(ingest.ledger, path)
            session = sessions.get(ingest.ledger, number) if number else None
        case, result = Case(ingest, asked, session, clock.now()), Json()
        if asked.op in ("command", "summary"):
            from otel_pi.guard.commands import run_command

            result = run_command(case, self._budget_config or config_path())
            problems += self._reload_settings()
            case = Case(ingest, asked, session, clock.now())
        for problem in problems:
            case.notice(problem, f"otel-pi: {problem}")
        self._request_is_out = asked.op == "verdict"
        return case.answer() | result

    def _file_of(self, session: PiSession) -> str | None:
        if session.file:
            return os.path.realpath(session.file)
        if not session.id:
            return None
        if session.id not in self._spools:
            self._spools[session.id] = spool.Spool(self._spool_folder, session)
        if session.spool:
            self._spools[session.id].add(session.spool)
        return self._spools[session.id].path

    def _reload_settings(self) -> list[str]:
        """A mistake in the config file leaves the last good settings, if there have been any."""
        stamps = [_stamp(path) for path in (config_path(), self._budget_config) if path]
        if stamps == self._config_stamps:
            return []
        try:
            settings = self._load_settings()
        except UserError as error:
            if self._settings is None:
                raise
            return [f"{error}; the earlier settings stay in force"]
        self._settings = settings
        if settings != self._follower.ingest.settings:
            self._follower.ingest.use(settings)
            self._follower.must_rescan = True
        self._config_stamps = stamps
        return []

    def _load_settings(self) -> Settings:
        settings = load_settings()
        if not self._budget_config:
            return settings
        if not os.path.exists(self._budget_config):
            raise UserError(f"--budget-config: {self._budget_config} does not exist")
        # Prices and roots belong to the ledger, which every Pi shares.
        other = load_settings(path=self._budget_config)
        return msgspec.structs.replace(settings, budget=other.budget, guard=other.guard)


def _stamp(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
