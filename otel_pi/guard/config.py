"""The guard's settings, which follow the config file and outlast a mistake in it."""

import os
from contextlib import suppress

import msgspec

from otel_pi.errors import UserError
from otel_pi.replace import replace_file, stamp_of
from otel_pi.sessions.blocks import read_small
from otel_pi.settings import Settings, config_path, load_settings, state_folder


class Config:
    settings: Settings

    def __init__(self, budget_config: str | None) -> None:
        self.budget_path = budget_config or config_path()
        # So that a typo at noon does not lift the limits of the Pi that starts at night.
        self._last_good = os.path.join(state_folder(), "last-good-config.toml")
        self._stamps: list[tuple[int, int, int] | None] = []
        self._problems: list[str] = []

    def reload(self) -> list[str]:
        """Returns what is wrong with the files. Raises if there is nothing to fall back on."""
        stamps = [stamp_of(config_path()), stamp_of(self.budget_path)]
        if stamps != self._stamps:
            self._problems = []
            self.settings = self._with_other_budget(self._usual())
            self._stamps = stamps
        return list(self._problems)

    def _usual(self) -> Settings:
        try:
            settings = load_settings()
        except UserError as error:
            if not os.path.exists(self._last_good):
                raise
            self._problems.append(f"{error}. The last good settings stay in force.")
            return load_settings(path=self._last_good)
        with suppress(OSError):
            text = read_small(config_path()) if os.path.exists(config_path()) else b""
            replace_file(self._last_good, text)
        return settings

    def _with_other_budget(self, usual: Settings) -> Settings:
        """Only the budget, since prices and roots belong to the ledger that every Pi shares."""
        if self.budget_path == config_path():
            return usual
        try:
            if not os.path.exists(self.budget_path):
                raise UserError(f"{self.budget_path} does not exist")
            other = load_settings(path=self.budget_path)
        except UserError as error:
            self._problems.append(f"--budget-config: {error}. Your usual budget applies.")
            return usual
        return msgspec.structs.replace(usual, budget=other.budget, guard=other.guard)
