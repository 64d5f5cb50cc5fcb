"""One module for each command, with the function that `host` exports and `host.cli` calls."""
