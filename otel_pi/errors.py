"""The one exception that users see."""

# The exit status of a command that finds spend at or past its limit.
AT_THE_LIMIT = 3


class UserError(Exception):
    """A fault that the user can act on. Its text is one line that names the cause."""
