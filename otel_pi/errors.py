"""The one exception that users see."""


class UserError(Exception):
    """A fault that the user can act on. Its text is one line that names the cause."""
