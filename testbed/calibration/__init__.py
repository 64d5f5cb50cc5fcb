"""Learn-then-test statistics, as pure functions. The names below serve any link, spiking or not."""

from testbed.calibration.links import Certified, Trial, calibrate_by_replay, calibrate_in_sequence

__all__ = ["Certified", "Trial", "calibrate_by_replay", "calibrate_in_sequence"]
