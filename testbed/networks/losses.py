"""What training minimises, given the decoder's logits."""

import math

import torch

from testbed.data.dataset import OUTLIER
from testbed.networks.settings import Architecture, TrainingSettings

NONE_LOGIT = 3.0  # Of "none of these", which no neuron stands for. Two spikes in two steps are a little more.
SPLIT_RATES = 0.1, 0.5  # Spikes a step, between which a neuron at the split is left alone.
RATE_WEIGHT = 100.0
KERNEL_WIDTH = 0.4  # Over confidence, as Kumar, Sarawagi and Jain (2018) chose it.


def loss(
    logits: torch.Tensor, labels: torch.Tensor, shape: Architecture, settings: TrainingSettings
) -> torch.Tensor:
    """Cross-entropy of `logits` [frame, member, class], as `settings` change it. `labels` may be `OUTLIER`."""
    known, frames = labels != OUTLIER, torch.arange(len(labels), device=labels.device)
    if settings.outliers and shape.readout == "spiking":
        # A class must beat silence, and on an outlier none may.
        choices = torch.nn.functional.pad(logits, (0, 1), value=NONE_LOGIT).log_softmax(dim=2)
        right = choices[frames, :, torch.where(known, labels, shape.classes)]
    else:
        # Voltages are never silent, so on an outlier they must be even.
        choices = logits.log_softmax(dim=2)
        even = choices.mean(dim=2) + math.log(shape.classes)
        right = torch.where(known[:, None], choices[frames, :, labels], even)
    total = -right.mean() if settings.robust_t is None else robust_loss(right, settings.robust_t).mean()
    if not settings.calibration_weight:
        return total
    error = kernel_calibration_error(logits[known].softmax(dim=2).mean(dim=1), labels[known])
    return total + settings.calibration_weight * error


def rate_penalty(sent: torch.Tensor) -> torch.Tensor:
    """For the split's spikes [frame, step, neuron]. A neuron that never or always fires sends nothing, and stays so."""
    rates = sent.mean(dim=(0, 1))
    return RATE_WEIGHT * (rates - rates.detach().clamp(*SPLIT_RATES)).square().mean()


def robust_loss(log_probabilities: torch.Tensor, t: float) -> torch.Tensor:
    """(1 - p^(1 - t)) / (1 - t) of the mean p over [frame, member]. A wrong label costs at most 1 / (1 - t)."""
    log_mean = log_probabilities.logsumexp(dim=1) - math.log(log_probabilities.shape[1])
    return -log_mean if t == 1 else -torch.expm1((1 - t) * log_mean) / (1 - t)


def kernel_calibration_error(probabilities: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The maximum mean calibration error of `probabilities` [frame, class]: a calibration error with a gradient."""
    confidence, answer = probabilities.max(dim=1)
    gaps = (answer == labels).float() - confidence
    near = torch.exp(-(confidence[:, None] - confidence).abs() / KERNEL_WIDTH)
    return (gaps @ near @ gaps + 1e-9).sqrt() / len(labels)
