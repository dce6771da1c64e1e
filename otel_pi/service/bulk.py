"""Do a large catch-up in a process of its own, which gives all its memory back when it ends."""

import logging
import os
import sys
import threading
from subprocess import PIPE

import msgspec

from otel_pi import clock
from otel_pi.errors import UserError
from otel_pi.ingest.catch_up import Ingest, Progress
from otel_pi.ingest.workers import spare_the_collector
from otel_pi.ledger.database import Ledger
from otel_pi.settings import Settings
from otel_pi.telemetry.meter import Meter
from otel_pi.text import printable

log = logging.getLogger(__name__)


class Order(msgspec.Struct):
    ledger_path: bytes
    settings: Settings


class News(msgspec.Struct, omit_defaults=True):
    progress: tuple[int, int] | None = None
    warning: str = ""
    failure: str = ""


async def catch_up_apart(ingest: Ingest, progress: Progress | None) -> None:
    import anyio
    from anyio.streams.buffered import BufferedByteReceiveStream

    command, failure = [sys.executable, "-P", "-m", __name__], ""
    # In a session of its own, Ctrl-C does not reach it; it ends when no one reads its news.
    async with await anyio.open_process(
        command, stdin=PIPE, stdout=PIPE, stderr=None, start_new_session=True
    ) as child:
        assert child.stdin is not None
        assert child.stdout is not None
        order = Order(os.fsencode(ingest.ledger.path), ingest.settings)
        await child.stdin.send(msgspec.json.encode(order) + b"\n")
        lines = BufferedByteReceiveStream(child.stdout)
        while True:
            try:
                news = msgspec.json.decode(await lines.receive_until(b"\n", 1 << 20), type=News)
            except anyio.IncompleteRead:
                break
            failure = news.failure or failure
            if news.warning:
                log.warning("%s", news.warning)
            if news.progress and progress:
                progress(*news.progress)
    if failure or child.returncode:
        raise UserError(failure or f"reading history ended with status {child.returncode}")


def _tell(news: News) -> None:
    try:
        os.write(sys.stdout.fileno(), msgspec.json.encode(news) + b"\n")
    except BrokenPipeError:
        os._exit(1)


class _Relay(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The sidecar will find and report unreadable files itself.
        if record.levelno == logging.WARNING:
            _tell(News(warning=printable(record.getMessage())))


def _leave_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main() -> None:
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    logging.getLogger().addHandler(_Relay())
    spare_the_collector()
    try:
        with Ledger(os.fsdecode(order.ledger_path)) as ledger:
            ingest = Ingest(ledger, order.settings)
            ingest.catch_up(progress=lambda done, work: _tell(News(progress=(done, work))))
            # Counting sends no news. A thread any earlier would keep the reading from forking.
            threading.Thread(target=_leave_with_parent, daemon=True).start()
            Meter(ledger, order.settings, ingest.prices.window).advance(clock.now())
    except UserError as error:
        _tell(News(failure=printable(str(error))))


if __name__ == "__main__":
    _main()
