"""The radio on any transmitter and receiver that work in samples."""

import logging
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from drivers.bursts import BurstLink
from drivers.carrying import back_off, carry_in_bursts
from drivers.diagnosis import diagnose, pulse_snr_db
from drivers.framing import Recovered
from drivers.framing.layout import CHIP_LIMIT, SAMPLES_PER_CHIP
from drivers.sides import Resend
from testbed.errors import BenchError, InputError, SignalError
from testbed.protocols import Heard
from testbed.settings import ChannelSettings

# Two measurements of one path differ by 0.055 dB (RMS) where the receiver's SNR is only 3 dB, and by less above.
MAX_GAIN_CHANGE_DB = 0.25
QUIET_MARGIN_DB = 10.0  # A receiver this far below the added noise lowers the SNR by 0.4 dB.
RECENT_FRAMES = 64  # Losing most of these stops a run. One short burst that an interferer spoils must not.
MOST_BACK_OFF = 0.7  # Where the noise is the receiver's own. Emulated fading alone never needs more.
MEASURED = "path_gain", "receiver_snr_db"
OPTIONAL = "_tracking"  # Ends the keys that runs of format 1 did not record.

log = logging.getLogger("testbed")


class SampledRadio:
    """Measures the path's gain once, on opening. `channel` is what is emulated before the DAC.

    earlier: `describe()` from an earlier use. If the equipment and its settings are the same, that gain is
        kept. If the path has moved from it, `describe()` gains `gain_change_db`, and the caller decides.
    note: told of every spoiled attempt, before anything is sent again.

    A bench that starts to clip or to lose most frames is stopped, but only after that batch has been
    returned with its losses. Were the batch dropped, resuming would send its hard frames again.
    """

    physical = own_clocks = True

    def __init__(
        self,
        channel: ChannelSettings,
        link: BurstLink,
        earlier: dict[str, Any] | None = None,
        note: Callable[[Resend], None] = lambda resend: None,
        keep_iq: bool = False,
    ) -> None:
        self._channel, self._link, self._note, self._keep_iq = channel, link, note, keep_iq
        self._batch = threading.local()  # How many frames of its batch each thread has sent.
        self._trouble: str | None = None
        self._recent = np.zeros(RECENT_FRAMES, bool)
        tx, rx = link.transmitter.describe(), link.receiver.describe()
        if not math.isclose(tx["sample_rate"], rx["sample_rate"], rel_tol=1e-6):
            raise BenchError(
                f"The transmitter runs at {tx['sample_rate']:,} samples a second and the receiver at "
                f"{rx['sample_rate']:,}. Give both the same sample_rate."
            )
        self._bench = {
            **{f"tx_{key}": value for key, value in tx.items()},
            **{f"rx_{key}": value for key, value in rx.items()},
            "carrier": _carrier(tx, rx),
            "samples_per_chip": SAMPLES_PER_CHIP,
        }
        self._measured = self._measure()
        if earlier and not differences(earlier, self._bench):
            self._keep(earlier)

    def carry(self, lanes: np.ndarray, rng: np.random.Generator) -> Heard:
        if not self._link.aided and back_off(lanes).min() < MOST_BACK_OFF and not self._channel.add_noise:
            raise InputError(
                f"The transmitter's converter holds {20 * math.log10(CHIP_LIMIT):.0f} dB above a nominal pulse, "
                "and this level is beyond that. Ask for lower levels, and raise tx_gain_db instead."
            )

        def carry(frames: slice) -> tuple[Recovered, np.ndarray]:
            try:
                heard, samples = self._link.carry(lanes[frames], self._measured["path_gain"], self._note)
            except BenchError as error:
                if sent := getattr(self._batch, "frames", 0):
                    self._note(Resend("abandoned", str(error), 0, sent))
                raise
            self._batch.frames = getattr(self._batch, "frames", 0) + len(heard.lost)
            self._recent = np.r_[self._recent, heard.lost][-RECENT_FRAMES:]
            self._trouble = self._trouble or diagnose(heard.health, self._recent)
            return heard, samples

        return carry_in_bursts(lanes, carry, self._keep_iq)

    def describe(self) -> dict[str, Any]:
        return self._bench | self._measured

    def require_health(self) -> None:
        """Raise the diagnosis of any burst so far. Call it before each batch and after the last, never within one."""
        self._batch.frames = 0
        if self._trouble:
            raise SignalError(f"{self._trouble} Frames that were already sent count as they were heard.")

    def _measure(self) -> dict[str, Any]:
        heard, _ = self._link.probe()
        if trouble := diagnose(heard.health, heard.lost):
            raise SignalError(trouble)
        snr_db, channel = pulse_snr_db(heard.health), self._channel
        assert snr_db is not None
        if channel.add_noise and snr_db < channel.snr_db + QUIET_MARGIN_DB:
            log.warning(
                f"The receiver's own noise gives only {snr_db:.0f} dB, so the SNR will be below the "
                f"{channel.snr_db:g} dB that is asked for. `testbed doctor` finds better gains."
            )
        return dict(zip(MEASURED, (heard.health.gain, round(snr_db, 1)), strict=True))

    def _keep(self, earlier: dict[str, Any]) -> None:
        change_db = 20 * math.log10(self._measured["path_gain"] / earlier["path_gain"])
        self._measured = {key: earlier[key] for key in MEASURED}
        if abs(change_db) > MAX_GAIN_CHANGE_DB:
            self._measured["gain_change_db"] = round(change_db, 1)


def differences(earlier: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """The keys in which a radio's description differs from a stored one, which may lack keys added since."""
    return [key for key in now if now[key] != earlier.get(key, now[key] if key.endswith(OPTIONAL) else None)]


def _carrier(tx: dict[str, Any], rx: dict[str, Any]) -> str:
    if tx.get("serial") == rx.get("serial") and tx["device"] == rx["device"]:
        return f"a sampled waveform, sent and received by {tx['device']}"
    return f"a sampled waveform from {tx['device']} to {'another' if tx['device'] == rx['device'] else rx['device']}"
