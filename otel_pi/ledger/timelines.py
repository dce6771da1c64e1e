"""Where each reader of the stream stands within each session."""

from collections.abc import Mapping

import msgspec

from otel_pi.accounting.timeline import State
from otel_pi.ledger.database import Ledger

_decode = msgspec.msgpack.Decoder(State).decode


def load(ledger: Ledger, reader: str, session: int) -> State:
    query = "SELECT state FROM timelines WHERE reader = ? AND session = ?"
    packed = ledger.one(query, reader, session)
    return _decode(packed) if packed else State()


def save(ledger: Ledger, reader: str, states: Mapping[int, State]) -> None:
    ledger.execute_many(
        "INSERT OR REPLACE INTO timelines SELECT ?, number, ?, ? FROM sessions"
        " WHERE number = ? AND NOT forgotten",
        [(reader, s.due, msgspec.msgpack.encode(s), session) for session, s in states.items()],
    )


def due(ledger: Ledger, reader: str, now: int, most: int) -> list[int]:
    query = "SELECT session FROM timelines WHERE reader = ? AND due <= ? ORDER BY due LIMIT ?"
    return ledger.column(query, reader, now, most)
