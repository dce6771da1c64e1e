"""Answers, laid out for a terminal or a script."""
