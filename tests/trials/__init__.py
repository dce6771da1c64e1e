"""Long trials, each with a short form in CI: `make soak` and `make fuzz`."""
