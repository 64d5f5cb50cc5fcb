"""The steps of a calibration: inputs, planning, sending by one of the methods, and certifying."""
