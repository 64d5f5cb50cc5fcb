"""A trigger that weighs each input and follows the background's level. docs/background.md explains it."""

import math

import numpy as np

from testbed.data.events import Events, SpikeTrains
from testbed.kernels import kernel
from testbed.link.sensing import observe
from testbed.parts import Trigger
from testbed.thresholds import Threshold

# On independent noise a CUSUM reaches λ once in more than e^λ steps. A day has about e^16 of them.
LOWEST = 20.0
GRID = 1, 1.4, 2, 3  # Times the lowest λs.
HEADROOM = 1.5  # Of the lowest λs over the most that a recorded background gave.
MEMORY = 64  # Steps over which the background's level is averaged.
FAINT = 0.05  # It looks for a signal half as strong as this quantile of the samples.
HOT = 10  # An input is ignored if the background makes it this many times as active as the mean one.
QUIETEST = 0.1  # Of the nominal level. Without a floor, one event in the dark would be proof.

# The columns of the state.
MORE, MOVED, PEAK, LEVEL, AVERAGED, AGE, LULL = COLUMNS = range(7)


class AdaptiveCusum(Trigger):
    """The larger of two CUSUMs, in nats. One asks whether a faint signal has been added to the background, at the
    level that it has had lately. The other asks only where the events fall, which no level can change.

    From the lowest λs on, an event is under way: the level is frozen, and the trace is held at its peak, so that
    `fires` stays true until the activity has returned to the background. Then the trace drops to zero.

    It stores these arrays, and without them takes all inputs to be alike:
        pattern [input], where signals begin. strength [], active inputs a step of a faint one.
        background [input], each one's chance of being active, or 0 if it is ignored. lowest [], λs.
    """

    lead_in = MEMORY // 2
    follows_background = True

    def thresholds(self) -> list[Threshold]:
        meaning = "the sensor transmits once its evidence of a signal reaches this"
        return [Threshold("sense", np.round(self._lowest() * np.array(GRID)), meaning, "λs")]

    def fit(self, events: Events) -> dict[str, np.ndarray]:
        inputs, steps = self.model.shape.inputs, self.link.signal_steps
        alone = self.link.model_copy(update={"frame_steps": steps, "background_adds": False})
        sensed = observe(events, self.model.shape, alone, np.random.default_rng(0))
        totals = sensed.counts().sum(axis=1)
        if not totals.any():
            return {}
        # Each sample counts once, by the first third of its spikes. One more, spread evenly, leaves no input out.
        pattern = np.full(inputs, 1 / inputs)
        for first, total in zip(sensed.bounds[totals > 0, 0], totals[totals > 0], strict=True):
            early = sensed.pixels[first : first + -(-total // 3)]
            pattern += np.bincount(early, minlength=inputs) / len(early)
        strength = np.quantile(totals[totals > 0], FAINT) / steps / 2
        return {"pattern": pattern / pattern.sum(), "strength": np.array(strength)}

    def fit_background(self, background: SpikeTrains) -> dict[str, np.ndarray]:
        counts = np.bincount(background.packed().pixels, minlength=self.model.shape.inputs)
        heeded = counts + 1 <= HOT * (counts.mean() + 1)
        shares = (counts + 1) * heeded  # An input that was never active still may be.
        learned = {"background": shares / shares.sum() * (counts @ heeded + 1) / background.counts().size}
        # Real noise comes in bursts, so the theory's lowest λs may be too low. The 1% of frames that reach highest
        # are left to the rest of the grid, since a stray signal in the recording must not make the sensor deaf.
        trial = self.attached(self.model, self.link, {**self.fitted, **learned, "lowest": np.array(math.inf)})
        peaks = trial.measure(background, None)[0][:, self.lead_in :].max(axis=1)
        return learned | {"lowest": np.ceil(max(LOWEST, HEADROOM * np.quantile(peaks, 0.99, method="lower")))}

    def measure(self, sensed: SpikeTrains, state: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        state = np.zeros((len(sensed), len(COLUMNS))) if state is None else state.copy()
        rates, inputs = self._rates(), self.model.shape.inputs
        heeded = rates > 0
        pattern = self.fitted.get("pattern", np.full(inputs, 1 / inputs)) * heeded
        strength = float(
            self.fitted.get("strength", self.model.header.signal_rate * inputs / 4) * pattern.sum()
        )
        # How much likelier a signal's event is to fall on each input than the background's.
        odds = np.divide(pattern / pattern.sum(), rates / rates.sum(), out=np.zeros(inputs), where=heeded)
        table = np.column_stack([heeded, odds, np.log((1 + odds) / 2) * heeded])
        limits = strength, QUIETEST * rates.sum(), self._lowest(), self.link.signal_steps
        return _follow(sensed.pixels, np.ascontiguousarray(sensed.bounds), table, state, *limits), state

    def background(self, state: np.ndarray) -> np.ndarray:
        """[frame]: the background's level at a `state`, where 1 is `noise_rate`, or that of the recordings."""
        return state[:, LEVEL] / self._rates().sum()

    def _rates(self) -> np.ndarray:
        return self.fitted.get("background", np.full(self.model.shape.inputs, self.link.noise_rate))

    def _lowest(self) -> float:
        return float(self.fitted.get("lowest", LOWEST))


@kernel
def _follow(
    pixels: np.ndarray,
    bounds: np.ndarray,
    table: np.ndarray,
    state: np.ndarray,
    strength: float,
    quietest: float,
    lowest: float,
    signal_steps: int,
) -> np.ndarray:
    trace = np.empty((len(bounds), bounds.shape[1] - 1))
    for frame in range(len(bounds)):
        own = state[frame]
        for step in range(trace.shape[1]):
            active = pixels[bounds[frame, step] : bounds[frame, step + 1]]
            count = moved = more = 0.0
            for pixel in active:
                count += table[pixel, 0]
                moved += table[pixel, 2]
            # What lasts for twice a signal's length is the new background, and the average starts again.
            if own[AGE] == 2 * signal_steps:
                own[AVERAGED] = 0
            averaged = min(own[AVERAGED] + 1, MEMORY)
            level = own[LEVEL] + (count - own[LEVEL]) / averaged
            gain, product = strength / max(level, quietest), 1.0
            for pixel in active:
                product *= 1 + gain * table[pixel, 1]
                if product > 1e200:  # One logarithm serves many events.
                    more, product = more + math.log(product), 1.0
            own[MORE] = max(own[MORE] + more + math.log(product) - strength, 0.0)
            own[MOVED] = max(own[MOVED] + moved, 0.0)
            evidence = max(own[MORE], own[MOVED])

            if own[AGE] or evidence >= lowest:
                own[AGE] += 1
                own[LULL] = 0 if evidence > own[PEAK] else own[LULL] + 1
                evidence = own[PEAK] = max(own[PEAK], evidence)
            if not 0 < own[AGE] <= 2 * signal_steps:
                own[LEVEL], own[AVERAGED] = level, averaged
            if own[AGE] > signal_steps and 4 * own[LULL] >= signal_steps:
                evidence = own[MORE] = own[MOVED] = own[PEAK] = own[AGE] = own[LULL] = 0.0
            trace[frame, step] = evidence
    return trace
