"""Trace and span ids, derived from content so that a repeat can be recognised."""

from xxhash import xxh3_128_intdigest


def trace_id(key: int) -> int:
    return xxh3_128_intdigest(key.to_bytes(8))
