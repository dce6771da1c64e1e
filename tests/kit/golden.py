"""Compare text with a file in `tests/golden`. `UPDATE_GOLDEN=1 make test` rewrites those."""

import os
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "golden"


def assert_golden(name, text):
    if os.environ.get("UPDATE_GOLDEN"):
        (FOLDER / name).write_text(text)
    assert text.splitlines() == (FOLDER / name).read_text().splitlines()
