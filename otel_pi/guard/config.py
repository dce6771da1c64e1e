"""The guard's settings: the usual ones, with the budget of a `--budget-config` file."""

import os

import msgspec

from otel_pi.errors import UserError
from otel_pi.replace import stat_signature_of
from otel_pi.settings import Settings, config_path, load_settings
from otel_pi.settings.current import CurrentSettings


class Config:
    def __init__(self, budget_config: str | None) -> None:
        self.budget_path = budget_config or config_path()
        self._usual = CurrentSettings()
        self._other: Settings | None = None
        self._other_problem = ""
        self._stat_signature: object = ()

    @property
    def problems(self) -> list[str]:
        return list(filter(None, (self._usual.problem, self._other_problem)))

    def get(self) -> Settings:
        """Only the budget is the other file's. Prices and roots belong to the shared ledger."""
        usual = self._usual.get()
        if self.budget_path == config_path():
            return usual
        if (signature := stat_signature_of(self.budget_path)) != self._stat_signature:
            self._stat_signature = signature
            self._load_other()
        other = self._other or usual
        return msgspec.structs.replace(usual, budget=other.budget, guard=other.guard)

    def _load_other(self) -> None:
        try:
            if not os.path.exists(self.budget_path):
                raise UserError(f"{self.budget_path} does not exist")
            self._other, self._other_problem = load_settings(path=self.budget_path), ""
        except UserError as error:
            self._other = None
            self._other_problem = f"--budget-config: {error}. Your usual budget applies."
