"""Answer one Pi process's questions, over standard input and output."""

import logging
import os
import signal
import sys
from contextlib import suppress
from typing import Any

import msgspec

from otel_pi import clock
from otel_pi.errors import UserError
from otel_pi.guard.config import Config
from otel_pi.guard.judge import Case
from otel_pi.guard.protocol import Failure, PiSession, Question, Ruling
from otel_pi.guard.reader import GuardReader
from otel_pi.guard.spool import Spool, spool_folder
from otel_pi.ledger.database import LedgerError, LedgerReplacedError, NewerFormatError
from otel_pi.ledger.sessions import Session
from otel_pi.queries.accounts import accounts_of
from otel_pi.text import printable

log = logging.getLogger(__name__)


def serve_stdio(budget_config: str | None) -> None:
    # Ctrl-C reaches Pi's children too. This one ends when Pi closes its input.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    guard = GuardServer(budget_config)
    with suppress(BrokenPipeError):
        for line in sys.stdin.buffer:
            sys.stdout.buffer.write(msgspec.json.encode(guard.reply_to(line)) + b"\n")
            sys.stdout.buffer.flush()
            guard.tidy()


class GuardServer:
    def __init__(self, budget_config: str | None) -> None:
        self._config = Config(budget_config)
        self._reader: GuardReader | None = None
        self._spools: dict[str, Spool] = {}
        self._request_is_out = False

    def reply_to(self, line: bytes) -> Ruling | Failure:
        serial = None
        try:
            message = msgspec.json.decode(line, type=dict[str, Any])
            serial = message.get("id")
            ruling = self._rule_on(msgspec.convert(message, Question))
        except (UserError, msgspec.DecodeError) as error:
            is_outdated = isinstance(error, NewerFormatError)
            return Failure(id=serial, failure=str(error), restart=is_outdated)
        except Exception as error:
            log.exception("unexpected error")
            return Failure(id=serial, failure=f"unexpected {type(error).__name__}: {error}")
        ruling.id = serial
        return ruling

    def tidy(self) -> None:
        if self._reader:
            self._reader.tidy(self._request_is_out)
        self._request_is_out = False

    def _rule_on(self, asked: Question) -> Ruling:
        path = self._file_of(asked.session)
        try:
            return self._rule_by_ledger(asked, path, [])
        except LedgerReplacedError as error:
            self._reader = None
            return self._rule_by_ledger(asked, path, [f"{error}; counting in the one there now."])

    def _rule_by_ledger(self, asked: Question, path: str | None, problems: list[str]) -> Ruling:
        reader = self._reader = self._reader or GuardReader(self._config.get())
        reader.use(self._config.get())
        try:
            reader.catch_up(path, thoroughly=asked.op == "command")
        except (LedgerReplacedError, NewerFormatError):
            raise
        except LedgerError as error:
            problems.append(f"{error}; the latest spend is not counted yet")
        session = reader.session_at(path)
        shown = self._show(reader, asked, session) if asked.op in ("command", "summary") else {}
        case = Case(accounts_of(reader.ingest), asked, session, clock.now())
        for problem in (*self._config.problems, *problems):
            case.notice(problem, f"otel-pi: {problem}")
        self._request_is_out = asked.op == "verdict"
        return msgspec.structs.replace(case.ruling(), **shown)

    def _show(
        self, reader: GuardReader, asked: Question, session: Session | None
    ) -> dict[str, object]:
        from otel_pi.guard.commands import Screen
        from otel_pi.ingest.second_read import read_again

        if session:
            read_again(reader.ingest, session.number)
        case = Case(accounts_of(reader.ingest), asked, session, clock.now())
        screen = Screen(case, self._config.budget_path)
        try:
            return {"text": screen.text(), "meter": screen.meter}
        except UserError as error:
            return {"error": printable(str(error))}
        finally:
            # The command may have changed a limit.
            reader.use(self._config.get())

    def _file_of(self, session: PiSession) -> str | None:
        if session.file:
            return os.path.realpath(session.file)
        if not session.id:
            return None
        if session.id not in self._spools:
            self._spools[session.id] = Spool(spool_folder(), session)
        if session.spool:
            self._spools[session.id].add(session.spool)
        return self._spools[session.id].path
