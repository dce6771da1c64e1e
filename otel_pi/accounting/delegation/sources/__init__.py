"""One module for each extension that runs subagents. Each defines `SOURCE`."""
