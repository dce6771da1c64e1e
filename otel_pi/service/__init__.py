"""The long-running sidecar: an anyio task group that follows, serves and pushes."""
