"""What `run`, `send` and `listen` share: the run that they open, their sources and radios, and their status."""
