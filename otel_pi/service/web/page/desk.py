"""What a view works with."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from otel_pi.ingest.catch_up import Ingest
from otel_pi.ingest.contexts import Context
from otel_pi.ingest.second_read import read_again
from otel_pi.ledger import files, sessions
from otel_pi.ledger.sessions import Session
from otel_pi.queries import effort
from otel_pi.queries.accounts import Accounts
from otel_pi.service.web.visit import TooSlowError


class Desk(NamedTuple):
    accounts: Accounts
    # Of the live sessions, by number.
    contexts: Mapping[int, Context]
    # Only a process that may take its time has one.
    ingest: Ingest | None = None

    def make_room_for(self, numbers: Collection[int]) -> None:
        """Before all the facts of these sessions are gone through."""
        if not (self.ingest or effort.are_small(self.accounts.ledger, numbers)):
            raise TooSlowError

    def read_in_detail(self, numbers: Collection[int] | None) -> None:
        """For some sessions, or for all."""
        if self.ingest is None:
            raise TooSlowError
        read_again(self.ingest, numbers, in_background=True)

    def open_up(self, session: Session) -> None:
        """Before a session is shown."""
        ledger = self.accounts.ledger
        with ledger.reading():
            family = sessions.with_descendants(ledger, [session.number])
            lacks_detail = any(files.to_read_again(ledger, number) for number in family)
        self.make_room_for(family)
        if lacks_detail or not effort.have_small_files(ledger, session):
            self.read_in_detail(family)
