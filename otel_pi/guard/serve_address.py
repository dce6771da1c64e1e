"""Where `otel-pi serve` answers. It leaves a note, since a flag may have chosen its port."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from otel_pi.replace import replace_file
from otel_pi.settings import Settings, state_folder

PROBE_SECONDS = 0.5


def address_of(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _note_path() -> str:
    return os.path.join(state_folder(), "serve.address")


@contextmanager
def announced(address: str) -> Iterator[None]:
    # A full disk is for the ledger to report.
    with suppress(OSError):
        replace_file(_note_path(), address.encode(), new_mode=0o600)
    try:
        yield
    finally:
        with suppress(OSError):
            os.remove(_note_path())


def running_address() -> str | None:
    """None unless `serve` runs on this ledger. One that was killed has left its note behind."""
    try:
        with open(_note_path(), encoding="utf-8", errors="replace") as note:
            address = note.read()
    except OSError:
        return None
    return address if _answers(address) else None


def metrics_endpoint(settings: Settings) -> str:
    # The stack's sidecar has a ledger of its own, and may be at the configured address.
    address = running_address() or address_of(settings.reachable_host, settings.port)
    url = f"{address}/metrics"
    return url if _answers(address) else f"nothing at {url}; run `otel-pi`"


def _answers(address: str) -> bool:
    try:
        place = urlsplit(address)
        socket.create_connection((place.hostname, place.port or 0), PROBE_SECONDS).close()
    except (OSError, ValueError):
        return False
    return True
