"""What a search stores, in the folder `tuning` of the run that it ends with."""

import itertools
import shlex
from typing import Any

from host.config import Config
from host.runs.folder import RecordFolder
from host.runs.records import FORMAT, Record
from testbed.errors import InputError
from testbed.table import Means
from testbed.tuning.search import Seek

TUNING = "tuning"
SEARCH = f"{TUNING}/search.json"


class Space(Record):
    """The rising `values` of a `setting`, and for each the `changes` that it makes to the bench at the start.

    start: its place among them.
    """

    setting: str
    values: list[int | float]
    changes: list[dict[str, dict[str, Any]]]
    start: int
    seek: Seek


class SearchRequest(Record):
    """All that is fixed before the first trial. `config` is the bench at the start.

    inputs: a digest of the model, and of which samples are for choosing and which for the certificate.
    """

    format: int = FORMAT
    config: Config
    space: Space
    trials: int
    allowed_unsafe: int
    trial_samples: int
    inputs: str


class Trial(Record):
    """One value on air. It is `safe` if its `strain` is at most 1, so that a calibration there looks set to pass.

    strain: None if no answer was of any use.
    tightest: the promise that the strain is of, or else what went wrong.
    measured: the averages at the thresholds that would be certified, if it is safe.
    """

    value: int | float
    safe: bool
    strain: float | None
    tightest: str
    measured: Means | None
    frames: int

    def __str__(self) -> str:
        verdict = f"{self.value:.10g} is {'safe' if self.safe else 'UNSAFE'}"
        if self.strain is None:
            return f"{verdict}. {self.tightest}"
        found = f"{verdict}, with a strain of {self.strain:.2f} on {self.tightest}."
        if not (means := self.measured):
            return found
        return f"{found} Answers would hold {means.set_size:.2f} classes, for {means.energy:.1f} steps."


class SearchFolder(RecordFolder):
    @property
    def resume_command(self) -> str:
        return f"testbed tune --resume {shlex.quote(str(self.path))}"

    def request(self) -> SearchRequest:
        if not self.has(SEARCH):
            raise InputError(f"{self.path} has no {SEARCH}. Give a folder from `testbed tune`.")
        return self.read(SEARCH, SearchRequest)

    def trials(self) -> list[Trial]:
        names = itertools.takewhile(self.has, map(_trial_name, itertools.count()))
        return [self.read(name, Trial) for name in names]

    def write_trial(self, number: int, trial: Trial) -> None:
        self.write(_trial_name(number), trial)


def _trial_name(number: int) -> str:
    return f"{TUNING}/trial-{number + 1:03d}.json"
