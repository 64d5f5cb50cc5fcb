"""Radios and the burst framing that they share."""
