from otel_pi.settings.section import Section


class Thresholds(Section, kw_only=True):
    """The `[anomalies]` table."""
