"""Find and read session files, and what lies around them: catalogs, packages and git."""
