"""Three ways to turn the leading class's confidence into a probability. No promise rests on any of them."""

import numpy as np
from scipy.special import logit, softmax

from testbed.calibration.diagnostics import binned, temperature_scaling

SUREST = 1 - 1e-12


def platt(confidence: np.ndarray, right: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The chance of being `right` at each `new` confidence, by logistic regression on its log-odds."""
    from sklearn.linear_model import LogisticRegression  # Slow to import.

    if right.all() or not right.any():
        return np.full(len(new), right.mean())
    known, asked = (logit(np.minimum(own, SUREST))[:, None] for own in (confidence, new))
    return LogisticRegression().fit(known, right).predict_proba(asked)[:, 1]


def isotonic(confidence: np.ndarray, right: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The same, by the rising function that fits best."""
    from sklearn.isotonic import IsotonicRegression

    return IsotonicRegression(out_of_bounds="clip").fit(confidence, right).predict(new)


def calibration_errors(scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """The expected calibration error of log-losses [sample, class], `unscaled` and after each method.

    Each is fitted on the first half of the samples that have scores, and judged on the second.
    """
    if (scaling := temperature_scaling(scores, labels)) is None:
        return {}
    heard = ~np.isnan(scores[:, 0])
    confidence, right = softmax(-scores[heard], axis=1).max(axis=1), (scores.argmin(axis=1) == labels)[heard]
    fit, judge = slice(scaling.fitted_on), slice(scaling.fitted_on, None)
    return {"unscaled": scaling.before.error, "temperature": scaling.after.error} | {
        method.__name__: binned(method(confidence[fit], right[fit], confidence[judge]), right[judge]).error
        for method in (platt, isotonic)
    }
