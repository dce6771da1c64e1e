"""Run a command as if it had been started directly: same terminal, signals and exit status."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from otel_pi.errors import UserError

_FROM_KEYBOARD = signal.SIGINT, signal.SIGQUIT
_PASSED_ON = *_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2
# As a shell reports a command that a signal has ended.
_SIGNALLED = 128


def run_through(
    command: Sequence[str], env: Mapping[str, str], meanwhile: Callable[[], None]
) -> int:
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        elif not (number in _FROM_KEYBOARD and _has_the_keyboard()):
            child.send_signal(number)

    # A signal that is ignored, as under `nohup`, stays ignored in the child too.
    heeded = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in heeded}
    try:
        try:
            child = subprocess.Popen(command, env=env, close_fds=False)
        except OSError as error:
            raise UserError(f"cannot start {command[0]}: {error.strerror}") from None
        for number in early:
            child.send_signal(number)
        try:
            meanwhile()
        finally:
            status = child.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return _SIGNALLED - status if status < 0 else status


def _has_the_keyboard() -> bool:
    """If so, the terminal has sent the signal to the child as well."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
