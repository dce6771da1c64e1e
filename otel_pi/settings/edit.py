"""Change the config file, keeping its comments and layout."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress

import tomlkit
from filelock import FileLock

from otel_pi.errors import UserError
from otel_pi.settings.load import Key, convert, read_config, state_folder, table_at


def edit_config(path: str, changes: Mapping[Key, object]) -> None:
    """Make all the changes or none. A value of None removes its key."""
    # A config file is often a link into a repository of dotfiles, and has to stay one.
    real = os.path.realpath(path)
    try:
        os.makedirs(os.path.dirname(real), exist_ok=True)
        os.makedirs(state_folder(), mode=0o700, exist_ok=True)
        with FileLock(os.path.join(state_folder(), "config.lock"), timeout=10, mode=0o600):
            _replace(real, _changed(real, changes))
    except OSError as error:
        raise UserError(f"cannot change {path}: {error.strerror or error}") from None


def _changed(path: str, changes: Mapping[Key, object]) -> str:
    # Explains a file that is no TOML.
    read_config(path)
    document = tomlkit.document()
    with suppress(FileNotFoundError), open(path, encoding="utf-8-sig", newline="") as file:
        document = tomlkit.load(file)
    for key, value in changes.items():
        table = document
        for part in key[:-1]:
            inline = isinstance(table, tomlkit.items.InlineTable)
            table = table_at(table, (part,), tomlkit.inline_table if inline else tomlkit.table)
        if value is None or isinstance(table.get(key[-1]), dict):
            table.pop(key[-1], None)
        if value is not None:
            table[key[-1]] = value
    text = tomlkit.dumps(document)
    convert(tomlkit.loads(text).unwrap(), "nothing was changed")
    return text


def _replace(path: str, text: str) -> None:
    """At once, since a guard may be reading the file."""
    draft = f"{path}.new"
    with open(draft, "w", encoding="utf-8", newline="") as file:
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        file.write(text)
    os.replace(draft, path)
