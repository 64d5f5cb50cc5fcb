"""Bench files, found by name."""
