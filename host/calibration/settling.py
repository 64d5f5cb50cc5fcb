"""Whether sounding a path for longer would still change the shortlist."""

from pathlib import Path

from host.calibration.inputs import check_inputs
from host.calibration.proposing import added_snr_db, propose
from host.config import Config
from testbed.batches import Track
from testbed.belief import believe
from testbed.candidates import Shortlist
from testbed.errors import InputError

TOLERANCE = 0.01  # Of the objective. Settings that differ by less swap places by chance.


class Settling:
    """Follows the shortlist that `calibrate` would make on this bench, as the sounding grows."""

    def __init__(self, config: Config, track: Track) -> None:
        if config.method != "replay":
            raise InputError("The paper's method has no shortlist to wait for. Say how many with --links.")
        self._config = config.model_copy(update={"npu": "native", "like": (), "in_order": False})
        self._track = track
        try:
            self._inputs = check_inputs(self._config, track)
        except InputError as error:
            raise InputError(f"{error} To sound without the twin, give --links.") from error
        self._last: Shortlist | None = None

    def has_settled(self, sounding: Path) -> bool:
        """Whether the last call's shortlist is as good as a new one, by all that this `sounding` knows."""
        channel = self._config.twin_channel.model_copy(update={"name": str(sounding), "paths": "all"})
        belief, last = believe(channel, added_snr_db(self._config)), self._last
        sensor = last.candidates[0] if last else None
        self._last = now = propose(self._config, self._inputs, belief, self._track, sensor).shortlist
        return bool(last and now and now.cost(last.places) <= (1 + TOLERANCE) * now.cost(now.places))
