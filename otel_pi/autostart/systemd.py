"""A systemd user unit."""

import json
import os
from contextlib import suppress

from otel_pi.autostart import manager
from otel_pi.autostart.manager import NAME, SERVE, SIGNATURE, Manager, ask, order
from otel_pi.errors import UserError
from otel_pi.settings import config_path

_SYSTEMCTL = ("systemctl", "--user")
_UNIT = """\
# {signature}
# `systemctl --user edit otel-pi` makes changes that stay.

[Unit]
Description=otel-pi, the OpenTelemetry sidecar for the Pi coding agent

[Service]
ExecStart={command}
{places}EnvironmentFile=-{environment}
Restart=on-failure
RestartSec=10
Nice=5
UMask=0077
NoNewPrivileges=yes

[Install]
WantedBy=default.target
"""


class Systemd(Manager):
    log_command = f"journalctl --user --unit {NAME}"

    def __init__(self) -> None:
        config_home = os.path.dirname(os.path.dirname(config_path()))
        self.path = os.path.join(config_home, "systemd", "user", f"{NAME}.service")

    def definition(self) -> str:
        program, *arguments = SERVE
        if set(program) & set("\"'\\"):
            raise UserError(f"systemd runs no program with a quote or backslash in it: {program}")
        # After a colon, systemd looks for no variables in the command.
        program = ":" * ("$" in program) + program
        places = (f"Environment={_quoted(f'{n}={v}')}\n" for n, v in manager.places().items())
        return _UNIT.format(
            signature=SIGNATURE,
            command=" ".join([_quoted(program), *arguments]),
            places="".join(places),
            environment=manager.environment_path().replace("%", "%%"),
        )

    def is_running(self) -> bool:
        with suppress(UserError):
            return ask(*_SYSTEMCTL, "is-active", NAME).returncode == 0
        return False

    def start(self) -> None:
        order(*_SYSTEMCTL, "daemon-reload")
        order(*_SYSTEMCTL, "enable", NAME)
        order(*_SYSTEMCTL, "restart", NAME)

    def stop(self) -> None:
        order(*_SYSTEMCTL, "disable", "--now", NAME)


def _quoted(word: str) -> str:
    """systemd knows JSON's escapes, and takes `%` for the start of a specifier."""
    return json.dumps(word, ensure_ascii=False).replace("%", "%%")
