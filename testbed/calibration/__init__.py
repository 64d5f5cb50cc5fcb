"""Learn-then-test statistics, as pure functions."""
