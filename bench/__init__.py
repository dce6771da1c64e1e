"""Time whole otel-pi processes beside their peers. `make bench` runs it."""
