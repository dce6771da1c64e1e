from msgspec import Struct


class Section(Struct, kw_only=True, forbid_unknown_fields=True):
    """A table of the config file."""
