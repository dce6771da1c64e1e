"""The process that makes one slow view."""

import os
import signal
import sys

import msgspec

from otel_pi.ingest.catch_up import Ingest
from otel_pi.ingest.memory import spare_the_collector
from otel_pi.ledger.database import LedgerError
from otel_pi.ledger.opening import open_ledger
from otel_pi.queries.accounts import accounts_of
from otel_pi.service.web.page.desk import Desk
from otel_pi.service.web.page.replies import reply_to, trouble
from otel_pi.service.web.visit import PageReply, SlowVisit


def _reply(order: SlowVisit) -> PageReply:
    try:
        with open_ledger(os.fsdecode(order.ledger_folder)) as ledger:
            ingest, unreadable = Ingest(ledger, order.settings), map(os.fsdecode, order.unreadable)
            accounts = accounts_of(ingest)._replace(unreadable=list(unreadable))
            return reply_to(Desk(accounts, {}, ingest), order.visit)
    except LedgerError as error:
        return trouble(order.visit, error)


if __name__ == "__main__":
    spare_the_collector()
    # The sidecar may be killed before it asks, or before it has the reply.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if request := sys.stdin.buffer.read():
        reply = _reply(msgspec.json.decode(request, type=SlowVisit))
        sys.stdout.buffer.write(msgspec.msgpack.encode(reply))
