"""One run as a row of a comparison."""

from host.reporting.evidence import gather
from host.reporting.page import describe_equipment
from host.runs.finished import Finished
from host.runs.records import Record
from host.tuning.records import SearchFolder
from host.wording import is_success
from testbed.batches import Track
from testbed.calibration.intervals import confidence_intervals

MEASURES = {"loss": "Loss", "energy": "Energy, steps", "set_size": "Set size"}
FORMATS = {"loss": "{:.1%}", "energy": "{:.2f}", "set_size": "{:.2f}"}


class Estimate(Record):
    """A mean, and its 95% confidence interval."""

    mean: float
    low: float
    high: float


class Row(Record):
    """A run that certified nothing of use has no `measured`. The frames include any trials of `tune`."""

    run: str
    link: str
    method: str
    alpha: float
    frames_on_air: int
    equipment: str
    measured: dict[str, Estimate]

    def cells(self) -> list[str]:
        """For people to read, under `HEADER`."""
        shown = [self._shown(name) for name in self.measured] or ["not certified", "", ""]
        return [self.run, self.link, f"{self.alpha:g}", f"{self.frames_on_air:,}", *shown]

    def _shown(self, name: str) -> str:
        own, number = self.measured[name], FORMATS[name].format
        return f"{number(own.mean)} ({number(own.low)} to {number(own.high)})"


HEADER = ["Run", "Link", "α", "Frames", *MEASURES.values()]


def row_of(name: str, run: Finished, track: Track) -> Row:
    certificate, measured = run.certificate, {}
    if is_success(certificate):
        table = gather(run, track).frames
        for column, (low, high) in confidence_intervals(table, len(run.plan.candidates)).items():
            measured[column] = Estimate(mean=table.mean(column), low=low, high=high)
    return Row(
        run=name,
        equipment=describe_equipment(run.config, run.folder.radio() or {}),
        measured=measured,
        frames_on_air=certificate.frames_on_air
        + sum(own.frames for own in SearchFolder(run.folder.path).trials()),
        **certificate.model_dump(include={"link", "method", "alpha"}),
    )
