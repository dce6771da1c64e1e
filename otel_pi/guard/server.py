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
from otel_pi.guard.config import Config
from otel_pi.guard.follow import Follower
from otel_pi.guard.judge import Case
from otel_pi.guard.protocol import PiSession, Question
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ingest.discover import SPOOL
from otel_pi.ledger import files, sessions
from otel_pi.ledger.database import FILE_NAME, Ledger, LedgerError
from otel_pi.reports.usage import Json
from otel_pi.settings import state_folder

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
        self._config = Config(budget_config)
        self._spool_folder = os.path.realpath(os.path.join(state_folder(), SPOOL))
        self._spools: dict[str, spool.Spool] = {}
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
        ledger = Ledger(os.path.join(state_folder(), FILE_NAME), LOCK_WAIT_SECONDS)
        return Follower(Ingest(ledger, self._config.settings))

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

            result = run_command(case, self._config.budget_path)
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
        problems = self._config.reload()
        if self._config.settings != self._follower.ingest.settings:
            self._follower.ingest.use(self._config.settings)
            self._follower.must_rescan = True
        return problems
