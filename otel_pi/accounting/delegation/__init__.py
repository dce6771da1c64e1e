"""Work that a session hands to subagents.

Each module in `sources` reads one extension's notices. `tree` links children to parents, and
`reconcile` counts once what both a statement and a child's file record.
"""
