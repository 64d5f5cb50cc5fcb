"""`testbed sweep`. Nothing is imported here, so that a worker is pinned before NumPy starts its threads."""
