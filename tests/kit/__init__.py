"""What the tests share: session builders, a scratch home, receivers and real Pi."""
