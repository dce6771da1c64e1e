"""Metrics and spans, and their way to Prometheus and OTLP."""
