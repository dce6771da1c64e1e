"""The arithmetic of the bill. Pure and synchronous: no files, no clock, no SQL."""
