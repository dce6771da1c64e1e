"""Rules that flag a run as unusual, and the watch that applies them."""

from otel_pi.accounting.anomalies.rules import RULES, Rule

__all__ = ["RULES", "Rule"]
