"""What fills a session's context, in Pi's own estimate."""
