"""Delivery of spans and metrics to an OTLP receiver."""
