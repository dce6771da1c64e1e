"""The ledger: one SQLite file that holds all state. Only this package opens it."""
