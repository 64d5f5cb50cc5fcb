"""Labelled event recordings."""
