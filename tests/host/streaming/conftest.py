"""A stream of digits on their background, and the answers to it."""

import numpy as np
import pytest

import host
from testbed.data.digits import Digits
from tests.streams import on_background

EVENTS = 20
ONSETS = 700_000 + 901_234 * np.arange(EVENTS)
DIGITS = Digits("Test")
CHOSEN = np.random.default_rng(0).choice(len(DIGITS.labels), EVENTS, replace=False)


@pytest.fixture(scope="session")
def events():
    return np.concatenate(list(on_background(DIGITS, CHOSEN, ONSETS, 19_000_000, np.random.default_rng(0))))


@pytest.fixture(scope="session")
def answers(certified, events):
    return list(host.run(certified, events))


def right(answers):
    return sum(
        str(DIGITS.labels[CHOSEN[np.searchsorted(ONSETS, own.time_us) - 1]]) in own.classes for own in answers
    )
