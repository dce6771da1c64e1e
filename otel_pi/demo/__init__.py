"""Made-up sessions, to show the product without Pi."""

# The demo's `host` label, by which its metrics and its page say what they are.
HOST = "otel-pi-demo"
