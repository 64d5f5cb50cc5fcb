"""How many errors a sample may show while its risk is still certified to be at most α.

Errors are counted in integers throughout: `n * (errors / n)` can round to the wrong side.
"""

import bisect
import functools
import math
from collections.abc import Callable

from scipy.special import betainc, rel_entr

from testbed.errors import InputError, TooFewSamples

PValue = Callable[[int, int, float], float]
MOST_SAMPLES = 10**15
SURE = 1_000


def hoeffding(errors: int, samples: int, alpha: float) -> float:
    """The paper's p-value (40) for a risk above α. It is at most δ where the loss is at most ψ (35)."""
    return math.exp(-2 * samples * max(alpha - errors / samples, 0) ** 2)


def binomial(errors: int, samples: int, alpha: float) -> float:
    """The exact p-value for a risk above α under a 0-1 loss: BinomialCDF(errors; samples, α)."""
    return float(betainc(samples - errors, errors + 1, 1 - alpha)) if errors < samples else 1.0


def is_surely_above(errors: float, samples: int, alpha: float) -> bool:
    """Whether a risk of α gives so many errors less than once in `SURE` times. Errors may be means of blocks.

    The Chernoff bound holds for any independent losses between 0 and 1.
    """
    loss = errors / samples
    divergence = rel_entr(loss, alpha) + rel_entr(1 - loss, 1 - alpha)
    return bool(loss > alpha and samples * divergence > math.log(SURE))


@functools.lru_cache
def allowed_errors(p_value: PValue, samples: int, alpha: float, delta: float) -> int:
    """The most errors whose p-value is at most δ, or -1 if even none are too many."""
    return bisect.bisect_right(range(samples + 1), delta, key=lambda k: p_value(k, samples, alpha)) - 1


def samples_needed(p_value: PValue, alpha: float, delta: float) -> int:
    """The fewest samples that can pass at all, which they do only without any error."""
    return 1 + bisect.bisect_left(range(1, MOST_SAMPLES), True, key=lambda n: p_value(0, n, alpha) <= delta)


def require_samples(
    p_value: PValue, samples: int, alpha: float, delta: float, tests: float = 1, unit: str = "samples"
) -> None:
    """Refuse a calibration that could not pass, with δ split over this many `tests`."""
    if not (0 < alpha < 1 and 0 < delta < 1):
        raise InputError(f"alpha and delta must lie between 0 and 1, but they are {alpha} and {delta}.")
    if samples < (needed := samples_needed(p_value, alpha, delta / tests)):
        raise TooFewSamples(
            f"{samples:,} {unit} cannot certify α = {alpha:g} at δ = {delta:g}: it takes at least {needed:,}, "
            f"and several times that for a useful result. Use more {unit}, or raise α or δ."
        )
