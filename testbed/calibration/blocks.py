"""Samples that come in dependent blocks, such as clips of one recording. Each block counts once, by its mean."""

import math

import numpy as np
from scipy.special import logsumexp

BETS = np.array([0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9])


def block_means(values: np.ndarray, blocks: np.ndarray | None, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of `values` [sample] in each block; `blocks` [sample] numbers them from 0, or is None."""
    return values if blocks is None else np.bincount(blocks, values * weights) / np.bincount(blocks, weights)


def betting_p_value(losses: np.ndarray, alpha: float, counts: np.ndarray | int = 1) -> float:
    """A p-value for a risk above α from independent `losses` between 0 and 1, each met `counts` times.

    It is one over the wealth of a gambler who bets on losses below α, averaged over several stakes.
    If the risk is above α the expected wealth is at most 1, so Markov's inequality applies.
    """
    growth = (counts * np.log1p(BETS[:, None] / (1 - alpha) * (alpha - losses))).sum(axis=1)
    return math.exp(min(math.log(len(BETS)) - logsumexp(growth), 0))


def betting(errors: int, samples: int, alpha: float) -> float:
    """That p-value if `errors` of the blocks were all wrong and the others all right, which is the worst case."""
    return betting_p_value(np.array([1, 0]), alpha, np.array([errors, samples - errors]))
