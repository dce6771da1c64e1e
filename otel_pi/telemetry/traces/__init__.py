"""Spans, made from the ledger's stream."""
