"""What can be made to go wrong. It imports nothing, so that `--help` can list it."""

# These are there from power-on.
STANDING = {
    "dds-tone": "an earlier script left a loud DDS tone on",
    "lo-leak": "the transmit LO leaks strongly whenever it is powered",
    "wrong-scale": "samples reach the DAC four bits too small",
    "carrier-offset": "the transmitter is 20 kHz off",
    "agc": "the receiver stays under slow AGC, whatever it is told",
    "interferer": "a neighbour sends 0.2 ms bursts, 100 times a second",
}
# These strike one capture in every few.
PASSING = {
    "old-buffer": "a capture repeats the one before",
    "overflow": "the receiver drops samples, and flags it",
    "underflow": "the transmitter runs dry, and flags it",
    "gap": "the receiver drops samples, and flags nothing",
    "stall": "a capture never arrives",
    "disconnect": "the unit restarts, and loses its settings",
    "unplug": "the unit vanishes for good",
}
FAULTS = STANDING | PASSING
