"""Layer flags over variables over the config file."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from otel_pi.errors import UserError
from otel_pi.settings.budget import LEVELS, SCOPES
from otel_pi.settings.prices import Price, fault_in, respelled, snake_case
from otel_pi.settings.schema import Settings

PREFIX = "OTEL_PI_"
# OpenTelemetry's own, and those of pi-prometheus.
OTHER_VARIABLES = {
    "OTEL_EXPORTER_PROMETHEUS_HOST": "OTEL_PI_HOST",
    "OTEL_EXPORTER_PROMETHEUS_PORT": "OTEL_PI_PORT",
    "PI_PROMETHEUS_ATTRIBUTION": "OTEL_PI_ATTRIBUTION",
    "PI_PROMETHEUS_ATTRIBUTION_TOP_N": "OTEL_PI_ATTRIBUTION_TOP_N",
    "PI_PROMETHEUS_STATUS": "OTEL_PI_GUARD_STATUS",
}

Key = tuple[str, ...]
T = TypeVar("T")


def _xdg_folder(variable: str, default: str) -> str:
    # The XDG specification says to ignore a relative path.
    base = os.environ.get(variable, "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser(default), "otel-pi")


def config_path() -> str:
    return os.path.join(_xdg_folder("XDG_CONFIG_HOME", "~/.config"), "config.toml")


def state_folder() -> str:
    return _xdg_folder("XDG_STATE_HOME", "~/.local/state")


def load_settings(flags: Mapping[str, object] | None = None, path: str | None = None) -> Settings:
    """The settings in force. A flag whose value is None was not given."""
    path = path or config_path()
    values = read_config(path)
    settings = convert(values, path)
    for variable, key, value in environment_overrides():
        table_at(values, key[:-1])[key[-1]] = value
        settings = convert(values, variable)
    given = {name: value for name, value in (flags or {}).items() if value is not None}
    if isinstance(added := given.get("roots"), list):
        given["roots"] = [*settings.roots, *added]
    return convert(values | given, "the command line") if given else settings


def table_at(table: Any, key: Key, new: Callable[[], object] = dict) -> Any:
    """The table at `key`, made if it is missing. A scope that was off gets no default levels."""
    for part in key:
        if not isinstance(found := table.get(part), dict):
            table[part] = new()
            if found is False and part in SCOPES:
                table[part].update(dict.fromkeys(LEVELS, False))
        table = table[part]
    return table


def read_text(path: str) -> str:
    """Empty for a file that does not exist."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except FileNotFoundError:
        # Taken for no file, it would silently lift `exclude` and every limit.
        if os.path.islink(path):
            raise UserError(f"{path} is a link to {os.readlink(path)}, which is gone") from None
        return ""
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def read_config(path: str) -> dict[str, Any]:
    if not (text := read_text(path)):
        return {}
    try:
        return msgspec.toml.decode(text)  # type: ignore[no-any-return]
    except msgspec.DecodeError as error:
        bare = re.search(r"^\s*\[pricing\.([^\"'\]]*[/*:][^\"'\]]*)\]", text, re.MULTILINE)
        hint = f'; the name needs quotes: [pricing."{bare[1]}"]' if bare else ""
        raise UserError(f"{path}: not valid TOML: {error}{hint}") from None


def convert(values: Mapping[str, Any], origin: str) -> Settings:
    if isinstance(table := values.get("pricing"), dict):
        prices = {key: _price(key, price, origin) for key, price in table.items()}
        values = {**values, "pricing": prices}
    return _convert(values, Settings, origin) if values else Settings()


def _price(key: str, price: object, origin: str) -> Price:
    origin = f'{origin}: pricing."{key}"'
    if fault := fault_in(key, price):
        raise UserError(f"{origin}: {fault}")
    return _convert(respelled(price), Price, origin)


def _convert(values: object, section: type[T], origin: str) -> T:
    try:
        return msgspec.convert(values, section, strict=False)
    except msgspec.ValidationError as error:
        cause = next(_unknown_keys(values, inspect.type_info(section), ()), str(error))
        if re.search(r"at `\$\.budget\.(session|daily|monthly)", cause):
            place = cause.rpartition("$.")[2].rstrip("`")
            is_level = place.count(".") > 1
            wanted = "dollars, 0 or more," if is_level else "a table of warn, downgrade and block,"
            cause = f"{place} must be {wanted} or false"
        raise UserError(f"{origin}: {cause.replace('`$.', '`')}") from None


def fields(
    section: inspect.Type | None = None, at: Key = ()
) -> Iterator[tuple[Key, inspect.Field]]:
    """Every setting that holds a value, with its place in the config file."""
    for table in _options(section or inspect.type_info(Settings)):
        if isinstance(table, inspect.StructType):
            for field in table.fields:
                key = (*at, field.encode_name)
                yield from list(fields(field.type, key)) or [(key, field)]


def variable_for(key: Key) -> str:
    return PREFIX + "_".join(key).upper()


def environment_overrides() -> Iterator[tuple[str, Key, object]]:
    """Each variable that sets something, weakest first, with its key and value."""
    names = [*OTHER_VARIABLES, *(name for name in os.environ if name.startswith(PREFIX))]
    given = [name for name in names if os.environ.get(name)]
    known = {variable_for(key): (key, field) for key, field in fields()} if given else {}
    scopes = {variable_for(("budget", scope)): ("budget", scope) for scope in SCOPES}
    for name in filter(scopes.__contains__, given):
        if os.environ[name].strip().lower() not in ("false", "off"):
            raise UserError(f"{name} can only be false; a limit is set by {name}_BLOCK or the like")
        yield name, scopes[name], False
    for name in (name for name in given if name not in scopes):
        if found := known.get(OTHER_VARIABLES.get(name, name)):
            key, field = found
            yield name, key, parse_value(_in_our_words(name), field)
        elif hint := suggestion(name, known, cutoff=0.9):
            # Scripts and the Compose file keep their own variables under this prefix.
            raise UserError(f"unknown variable {name}{hint}")


def _in_our_words(variable: str) -> str:
    text = os.environ[variable]
    if not variable.startswith("PI_PROMETHEUS_"):
        return text
    text = text.strip().lower()
    return "short" if text == "port" else re.sub(r"^-\d+$", "0", text)


def parse_value(text: str, field: inspect.Field) -> object:
    """A setting as typed in a variable or on the command line."""
    options = list(_options(field.type))
    if any(isinstance(option, inspect.ListType) for option in options):
        # An address has colons of its own.
        return [item for item in text.split(None if field.name == "urls" else os.pathsep) if item]
    if any(isinstance(option, inspect.StrType) for option in options):
        return text
    return {"true": True, "false": False}.get(text.strip().lower(), text.strip())


def suggestion(typed: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(typed, list(known), n=1, cutoff=cutoff)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def _options(kind: inspect.Type) -> Iterator[inspect.Type]:
    if isinstance(kind, inspect.Metadata):
        yield from _options(kind.type)
    elif isinstance(kind, inspect.UnionType):
        for option in kind.types:
            yield from _options(option)
    else:
        yield kind


def _unknown_keys(value: object, kind: inspect.Type, at: Key) -> Iterator[str]:
    for option in _options(kind):
        if isinstance(option, inspect.ListType) and isinstance(value, list):
            for item in value:
                yield from _unknown_keys(item, option.item_type, at)
        elif isinstance(option, inspect.StructType) and isinstance(value, dict):
            known = {field.encode_name: field.type for field in option.fields}
            for name, item in value.items():
                if name in known:
                    yield from _unknown_keys(item, known[name], (*at, name))
                else:
                    hint = suggestion(snake_case(name), known) or f"; known: {', '.join(known)}"
                    yield f"unknown setting {'.'.join((*at, name))}{hint}"
