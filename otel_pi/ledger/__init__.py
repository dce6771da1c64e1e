"""The ledger: one SQLite file that holds all state. This package holds all SQL."""
