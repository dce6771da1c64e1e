"""What the user can set, and where it is read from."""

from otel_pi.settings.load import config_path, load_settings, state_folder
from otel_pi.settings.schema import Settings

__all__ = ["Settings", "config_path", "load_settings", "state_folder"]
