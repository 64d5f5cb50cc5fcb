"""One sample's spikes in every layer, as a picture."""

import os
from pathlib import Path

import numpy as np

from host.files import whole_file
from testbed.errors import InputError

SUFFIXES = (".png", ".svg", ".pdf")
FEW_NEURONS = 20


def check_raster(file: Path) -> Path:
    """Refuse a file that could not be drawn, before a long run is spent on it."""
    if file.suffix.lower() not in SUFFIXES:
        raise InputError(f"The raster {file} has no known format. End its name in {', '.join(SUFFIXES)}.")
    if not (file.parent.is_dir() and os.access(file.parent, os.W_OK)) or file.is_dir():
        raise InputError(f"Cannot write the raster {file}. Choose a file in a folder that you can write in.")
    return file


def draw_raster(layers: dict[str, np.ndarray], title: str, file: Path) -> None:
    """`layers` are spikes [frame, step, neuron], of one frame, or of none where no pilots were found."""
    from matplotlib.figure import Figure  # Slow to import, and seldom needed.

    figure = Figure(figsize=(8, 2 * len(layers)), dpi=130, layout="constrained")
    figure.suptitle(title, parse_math=False)
    for axes, (layer, spikes) in zip(figure.subplots(len(layers), sharex=True), layers.items(), strict=True):
        _, steps, neurons = np.nonzero(spikes)
        width = spikes.shape[2]
        few = width <= FEW_NEURONS
        colour = "tab:orange" if layer.startswith("decoder") else "tab:blue"
        axes.scatter(
            steps, neurons, s=30 if few else 16, c=colour, marker="|" if few else "_", lw=1.5 if few else 0.5
        )
        count = f"{len(steps):,} spikes" if len(spikes) else "not run, as no pilots were found"
        axes.set_title(
            f"{layer.replace('_', ' ').capitalize()}: {count}", loc="left", fontsize=10, parse_math=False
        )
        axes.set(ylim=(-0.5, width - 0.5), ylabel="input" if layer == "sensor" else "neuron")
        if few:
            axes.set_yticks(range(width))
    axes.set_xlabel("step, from the first step of data")
    with whole_file(file) as picture:
        figure.savefig(picture, format=file.suffix[1:].lower())
