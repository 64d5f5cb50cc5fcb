"""The failures that the testbed explains to its user."""


class Error(Exception):
    """Base of every failure whose message names its cause and its fix."""


class InputError(Error):
    """A setting, file or data set cannot be used."""


class TooFewSamples(InputError):
    """No outcome on air could pass the test."""


class BenchError(Error):
    """A radio, an NPU or the disk failed."""


class SignalError(BenchError):
    """The radio works, but what it hears is too weak or too strong."""
