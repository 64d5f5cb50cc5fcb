"""Certify a transmit power and a code rate for a packet-error target, on a link with no spikes in it.

A probe packet measures its channel gain, from which follows the power that each code rate would have
needed. So one round of probes serves every rate and every power. The twin assumes Rayleigh fading; the
link, simulated here, has a line of sight and 3 dB more loss. The promise holds all the same.
"""

import numpy as np
from scipy.stats import rice

from testbed.calibration import Trial, calibrate_by_replay

RATES = [0.25, 0.5, 1, 1.5, 2, 3, 4, 5, 6]  # Bits a symbol.
CIRCUIT_POWER = 20  # Spent whatever the transmit power, in units of the noise power.
LINK = rice(b=2, scale=np.sqrt(0.5 / 6))  # Amplitudes with a mean square of 0.5.

rng = np.random.default_rng(0)


def trial(rate, gains):
    """The power that each packet needs, by Shannon's formula, and the energy per bit at a power."""
    return Trial(needed=(2**rate - 1) / gains, cost=lambda power: (power + CIRCUIT_POWER) / rate)


def twin(rate):
    return trial(rate, rng.exponential(size=5_000))


def on_air(rates, packets):
    gains = LINK.rvs(packets, random_state=rng) ** 2  # Your radio goes here.
    return [trial(rate, gains) for rate in rates]


result = calibrate_by_replay(RATES, twin, on_air, samples=2_000, alpha=0.05, delta=0.05, keep=4)
if result is None:
    raise SystemExit("Nothing could be certified.")
true_loss = LINK.cdf(np.sqrt((2**result.setting - 1) / result.threshold))
print(f"Send {result.setting} bits a symbol at {10 * np.log10(result.threshold):.1f} dB over the noise.")
print(f"Packet errors: at most 5% promised, {result.loss:.1%} measured, {true_loss:.1%} in truth.")
