"""The context report for a session whose system prompt is in no file, or in none yet."""

import os
import re
from tempfile import TemporaryDirectory

import msgspec

from otel_pi import clock
from otel_pi.guard.protocol import PiSession, Preview
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ledger import sessions
from otel_pi.ledger.database import Ledger
from otel_pi.reports.context import context_report
from otel_pi.reports.usage import Json
from otel_pi.sessions.entries import EXTENSION
from otel_pi.sessions.roots import DEFAULT_AGENT, Root
from otel_pi.settings import Settings

# Pi wraps each section of its prompt but the first in a tag of the section's name.
_SECTION = re.compile(r"^<([\w-]+)>\n.*?\n</\1>$", re.DOTALL | re.MULTILINE)


def preview_report(session: PiSession, preview: Preview) -> Json:
    """Writes the start of the session as Pi would, privately and briefly, and reports on that."""
    sections = {"preamble": _SECTION.sub("", preview.system).strip()}
    sections |= {found[1]: found[0] for found in _SECTION.finditer(preview.system)}
    system = {"role": "system", "content": "", "sections": sections, "toolsAdded": preview.tools}
    entries: list[Json] = [
        {"type": "session", "version": 3, "id": session.id, "cwd": session.cwd},
        {"type": "message", "message": system},
        {"type": "custom", "customType": EXTENSION, "data": preview.setup},
    ]
    stamp = {"timestamp": clock.iso(clock.now())}
    with TemporaryDirectory(prefix="otel-pi-") as folder, Ledger.in_folder(folder) as ledger:
        with open(path := os.path.join(folder, "preview.jsonl"), "wb") as file:
            file.write(msgspec.json.Encoder().encode_lines([entry | stamp for entry in entries]))
        ingest = Ingest(ledger, Settings(), [Root(os.path.realpath(path), DEFAULT_AGENT, "")])
        ingest.catch_up()
        return context_report(ingest, sessions.latest_first(ledger)[0])
