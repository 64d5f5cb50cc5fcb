"""Sound as spikes: in each step, a mel band spikes once for each level that its power exceeds.

The levels hang below the loudest band of the recent past, as behind an automatic gain control. Nothing depends on
later sound, so a stream gives the same spikes as a file.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from testbed.data.raw import Chunk, Unreadable, pack
from testbed.data.settings import Audio

SUFFIXES = ".wav", ".flac"
LOWEST_HZ = 50
MEL_KNEE_HZ = 700
FEWEST_STEP_SAMPLES = 8
BLOCK_SAMPLES = 1 << 18
# libsndfile reads a file that is cut off, and only notes it. A recorder that streams writes a size of ffffffff.
CUT_OFF = re.compile(r"^data : (?!4294967295|2147483647)\d+ \(should be", re.MULTILINE)


def read(path: Path, audio: Audio | None) -> Iterator[Chunk]:
    if audio is None:
        raise Unreadable("is sound, and the model is for an event sensor. Use a model trained on sound.")
    import soundfile

    with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
        if CUT_OFF.search(file.extra_info):
            raise Unreadable("is cut off. Replace or remove it.")
        blocks = (block.mean(axis=1) for block in file.blocks(BLOCK_SAMPLES, always_2d=True))
        yield from spikes(blocks, file.samplerate, audio)


def spikes(blocks: Iterable[np.ndarray], rate: int, audio: Audio) -> Iterator[Chunk]:
    """`blocks` are float [sample], with full scale at 1. An event's x is its band, and y its level from the lowest."""
    if rate < 2 * audio.highest_hz:
        raise Unreadable(
            f"has {rate:,} samples a second, too few for bands up to {audio.highest_hz:,.0f} Hz. Record it faster, "
            "or train with a lower architecture.audio.highest_hz."
        )
    if rate * audio.step_us < FEWEST_STEP_SAMPLES * 1e6:
        raise Unreadable(
            f"has under {FEWEST_STEP_SAMPLES} samples in a step. Raise architecture.audio.step_us."
        )
    below_peak = audio.level_db * np.arange(audio.levels, 0, -1)
    peak = -np.inf  # On a scale that rises with the release, on which a peak keeps its value.
    for steps, power in _mel_spectra(blocks, rate, audio):
        released = steps * (audio.release_db * audio.step_us / 1e6)
        peaks = np.maximum(np.maximum.accumulate(power.max(axis=1) + released), peak)
        peak = peaks[-1]
        levels = np.maximum(peaks - released, audio.quietest_db)[:, None] - below_peak
        step, level, band = np.nonzero(power[:, None, :] > levels[:, :, None])
        yield Chunk(pack(band, level, 1), steps[step] * audio.step_us, (audio.bands, audio.levels))


def _mel_spectra(
    blocks: Iterable[np.ndarray], rate: int, audio: Audio
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Steps' numbers, and their power [step, band] in dB of full scale. A step's window holds it and the one before."""
    hop = rate * audio.step_us / 1e6
    size = round(2 * hop)
    window = np.hanning(size)
    bank = _mel_bank(np.fft.rfftfreq(size, 1 / rate), audio) * 2 / (size * (window**2).sum())
    pending, dropped, done = np.zeros(round(hop)), 0, 0
    for block in chain(blocks, [np.zeros(round(hop))]):
        if not np.isfinite(block).all():
            raise Unreadable("has samples that are not numbers. Replace or remove it.")
        pending = np.append(pending, block)
        steps = np.arange(done, done + int(len(pending) / hop) + 1)
        starts = (steps * hop).astype(np.int64) - dropped
        if count := int((starts + size <= len(pending)).sum()):
            frames = pending[starts[:count, None] + np.arange(size)]
            yield steps[:count], 10 * np.log10(np.abs(np.fft.rfft(frames * window)) ** 2 @ bank + 1e-300)
            pending, dropped, done = pending[starts[count] :], dropped + starts[count], done + count


def _mel_bank(frequencies: np.ndarray, audio: Audio) -> np.ndarray:
    """[frequency, band]: triangles that are evenly spaced on the mel scale."""
    lowest, highest = np.log1p(np.array([LOWEST_HZ, audio.highest_hz]) / MEL_KNEE_HZ)
    places = (np.log1p(frequencies / MEL_KNEE_HZ) - lowest) / (highest - lowest) * (audio.bands + 1)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(1, audio.bands + 1)), 0)
