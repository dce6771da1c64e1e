"""Whether `otel-pi serve` answers at its configured address."""

import socket

from otel_pi.settings import Settings

PROBE_SECONDS = 0.5


def metrics_endpoint(settings: Settings) -> str:
    host, port = settings.reachable_host, settings.port
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}/metrics"
    try:
        socket.create_connection((host, port), timeout=PROBE_SECONDS).close()
    except OSError:
        return f"nothing at {url}; run `otel-pi`"
    return url
