"""Say what otel-pi found, what is wrong, and what to do about it."""
