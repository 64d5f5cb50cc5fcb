"""After deployment: an alarm for a risk that has risen above α, and a λd that follows the link."""

import math

import numpy as np

RISES = (1.25, 1.5, 2.0, 2.5, 3.0, 5.0)  # The risks that the alarm listens for, as multiples of α.
PATIENCE = 300  # Blocks. A drift is thought as likely in any of about the first so many.
ADAPT_STEP = 0.05


class DriftAlarm:
    """While the risk is at most α, whatever came before, the chance that it is ever raised is at most δ.

    A gambler starts at each block k, with a share of one unit, and bets on losses above α. Their total
    `evidence` is a supermartingale, so by Ville's inequality it seldom reaches `level` = 1/δ. After an alarm they
    start afresh.
    """

    def __init__(self, alpha: float, delta: float) -> None:
        risks = np.minimum(alpha * np.array(RISES), (1 + alpha) / 2)
        # On a 0-1 loss, these stakes give each risk's likelihood ratio against α.
        self._alpha, self._stakes, self.level = alpha, (risks - alpha) / (alpha * (1 - alpha)), 1 / delta
        self._wealth, self._blocks, self.evidence = np.zeros(len(risks)), 0, 1.0

    def observe(self, losses: np.ndarray) -> np.ndarray:
        """bool [block]: where it is raised, as the blocks' mean `losses` come in."""
        raised = np.zeros(len(losses), bool)
        for block, growth in enumerate(1 + np.outer(losses - self._alpha, self._stakes)):
            self._blocks += 1
            left = _unspent(self._blocks)
            self._wealth = (self._wealth + _unspent(self._blocks - 1) - left) * growth
            self.evidence = float(self._wealth.sum() / len(growth) + left)
            if self.evidence >= self.level:
                raised[block], self._wealth, self._blocks = True, 0 * self._wealth, 0
        return raised


def _unspent(blocks: int) -> float:
    """Of the unit, after so many gamblers have started. It runs out slowly, so a late drift is still caught soon."""
    return 1 / (1 + math.log1p(blocks / PATIENCE))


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
