"""Have the system's service manager keep `serve` running."""

import sys

from otel_pi.autostart.launchd import Launchd
from otel_pi.autostart.manager import Manager
from otel_pi.autostart.systemd import Systemd


def this_systems_manager() -> Manager:
    return Launchd() if sys.platform == "darwin" else Systemd()
