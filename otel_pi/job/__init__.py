"""`otel-pi run`: count, limit and export one job, with nothing installed in Pi."""
