"""Sensing, impulse radio, channels, the wake-up receiver and the decision."""
