"""After deployment: an alarm for a risk that has risen above α, and a λd that follows the link."""

import numpy as np

RISES = (1.25, 1.5, 2.0, 3.0)  # The risks that the alarm listens for, as multiples of α.
ALARM_LEVEL = 1e4
ADAPT_STEP = 0.05


def shiryaev_roberts(
    errors: np.ndarray, alpha: float, sums: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """An e-detector over `errors`, bool [frame]: each risk's R ← (R + 1) · likelihood ratio against α.

    Returns the evidence after each frame, float64 [frame], which is the mean of R over the risks, and
    the `sums` R [risk] to carry on from. Evidence of `ALARM_LEVEL` or more is an alarm, after which R
    starts again from zero. While each frame's risk is at most α, whatever came before it, the mean
    number of frames to an alarm is at least `ALARM_LEVEL`.
    """
    risks = alpha * np.array(RISES)
    risks[risks >= 1] = (1 + alpha) / 2
    ratios = (1 - risks) / (1 - alpha), risks / alpha
    sums, evidence = np.zeros(len(risks)) if sums is None else sums, np.empty(len(errors))
    for frame, error in enumerate(errors.tolist()):
        sums = (sums + 1) * ratios[error]
        evidence[frame] = sums.sum() / len(sums)
        if evidence[frame] >= ALARM_LEVEL:
            sums = np.zeros(len(risks))
    return evidence, sums


def online_conformal(needed: np.ndarray, decide: float, alpha: float) -> np.ndarray:
    """λd ← λd + `ADAPT_STEP` · (error - α), from `decide`: float64 [frame + 1], the last being the next frame's.

    needed: float [frame], the true class's score, or NaN for a lost frame, which is an error at any λd.

    The updates telescope, so over any stretch of n frames the loss is α + (λd's change) / (`ADAPT_STEP` · n),
    however the scores tie. That is why λd is never clipped, not even at zero.
    """
    levels = [decide]
    for score in needed.tolist():
        levels.append(levels[-1] + ADAPT_STEP * ((not score <= levels[-1]) - alpha))
    return np.array(levels)
