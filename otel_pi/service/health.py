"""What is wrong at present. Each problem is logged when it begins and when it ends."""

import logging
import time

log = logging.getLogger(__name__)

READING = "reading"
# A pass is due every second, and is not late until it has had as long again.
ON_TIME_SECONDS = 2.0


class Health:
    def __init__(self) -> None:
        self.ready = False
        self.problems: dict[str, str] = {}
        self._read_at = time.monotonic()

    @property
    def lag_seconds(self) -> float:
        return round(max(time.monotonic() - self._read_at - ON_TIME_SECONDS, 0), 1)

    def have_read(self) -> None:
        self._read_at = time.monotonic()
        self.solved(READING)

    def problem(self, task: str, message: str) -> None:
        if self.problems.get(task) != message:
            log.error("%s", message)
        self.problems = self.problems | {task: message}

    def solved(self, task: str) -> None:
        if task in self.problems:
            self.problems = {name: text for name, text in self.problems.items() if name != task}
            log.info("%s works again", task)
