"""Send a message to a target, through Apprise."""
