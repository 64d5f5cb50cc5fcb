"""What the members of an ensemble say together."""

import numpy as np

from testbed.link.decision import LogLoss


class MeanLogLoss(LogLoss):
    """s = -ln of the mean of the members' probabilities."""

    reads_members = True

    def scores(self, counts: np.ndarray, steps: np.ndarray, **_: float) -> np.ndarray:
        return np.log(counts.shape[-2]) - np.logaddexp.reduce(_log_probabilities(counts), axis=-2)


def disagreement(counts: np.ndarray) -> np.ndarray:
    """The mutual information of member and class, in nats, from `counts` [..., member, class].

    It is 0 where all members give the same probabilities, however unsure they are.
    """
    each = _log_probabilities(counts)
    mean = np.logaddexp.reduce(each, axis=-2, keepdims=True) - np.log(counts.shape[-2])
    return np.maximum((np.exp(each) * (each - mean)).sum(axis=-1).mean(axis=-1), 0)


def _log_probabilities(counts: np.ndarray) -> np.ndarray:
    behind = counts.astype(np.float64) - counts.max(axis=-1, keepdims=True)
    return behind - np.log(np.exp(behind).sum(axis=-1, keepdims=True))
