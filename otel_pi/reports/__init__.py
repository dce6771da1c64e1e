"""Answers to the reading commands, as plain data, and their rendering."""
