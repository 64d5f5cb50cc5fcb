"""The controller, its configuration, run folders and the command line."""
