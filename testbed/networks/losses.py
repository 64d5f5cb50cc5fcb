"""What training minimises, given the decoder's logits."""

import math

import torch

from testbed.data.dataset import OUTLIER
from testbed.networks.settings import Architecture, TrainingSettings

NONE_LOGIT = 3.0  # Of "none of these", which no neuron stands for. Two spikes in two steps are a little more.
KERNEL_WIDTH = 0.4  # Over confidence, as Kumar, Sarawagi and Jain (2018) chose it.


def loss(
    logits: torch.Tensor, labels: torch.Tensor, shape: Architecture, settings: TrainingSettings
) -> torch.Tensor:
    """Cross-entropy of `logits` [frame, class], with the terms that `settings` add. `labels` may be `OUTLIER`."""
    known = labels != OUTLIER
    if settings.outliers and shape.readout == "spiking":
        # A class must beat silence, and on an outlier none may.
        choices = torch.nn.functional.pad(logits, (0, 1), value=NONE_LOGIT).log_softmax(dim=-1)
        losses = -choices.gather(1, torch.where(known, labels, shape.classes)[:, None])
    else:
        # Voltages are never silent, so on an outlier they must be even.
        choices = logits.log_softmax(dim=-1)
        true = choices.gather(1, labels.clamp(min=0)[:, None])[:, 0]
        losses = -torch.where(known, true, choices.mean(dim=1) + math.log(shape.classes))
    if not settings.calibration_weight:
        return losses.mean()
    error = kernel_calibration_error(logits[known].softmax(dim=-1), labels[known])
    return losses.mean() + settings.calibration_weight * error


def kernel_calibration_error(probabilities: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The maximum mean calibration error of `probabilities` [frame, class]: a calibration error with a gradient."""
    confidence, answer = probabilities.max(dim=1)
    gaps = (answer == labels).float() - confidence
    near = torch.exp(-(confidence[:, None] - confidence).abs() / KERNEL_WIDTH)
    return (gaps @ near @ gaps + 1e-9).sqrt() / len(labels)
