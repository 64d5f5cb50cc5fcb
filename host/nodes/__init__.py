"""Parts of the bench that run in another process and are reached over ZeroMQ."""
