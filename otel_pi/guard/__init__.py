"""Budgets, and the Pi extension that enforces them."""
