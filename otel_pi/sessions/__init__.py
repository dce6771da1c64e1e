"""Find and read session files. This package knows Pi's format and nothing else."""
