"""Answers as JSON."""

import json

import msgspec

from otel_pi import SCHEMA_VERSION


def as_json(answer: object, indent: int = 2) -> str:
    """Escaped to ASCII, so that no text from a session can act on a terminal."""
    document = {"schema_version": SCHEMA_VERSION} | msgspec.to_builtins(answer)
    return msgspec.json.format(json.dumps(document), indent=indent)
