"""The pieces of `testbed compare`."""
