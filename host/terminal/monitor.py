"""What `testbed monitor` shows while it runs, and says when it ends."""

from rich.console import Console
from rich.live import Live
from rich.text import Text

from host.commands.monitor import Monitoring
from host.progress import log
from host.terminal.rows import titled_rows
from host.wording import count_samples, describe_answers, describe_energy, describe_lost
from testbed.calibration.goals import percent
from testbed.watching import RECENT_FRAMES


class LiveView:
    """One line on standard error: redrawn on a terminal, and elsewhere printed once per window of frames."""

    def __init__(self) -> None:
        self._live = Live(console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._printed = 0
        self.state: Monitoring | None = None

    def show(self, state: Monitoring) -> None:
        if state.alarm and not (self.state and self.state.alarm):
            log.warning(f"DRIFT ALARM at frame {state.alarm_frame:,}.")
        self.state, recent = state, state.recent
        line = (
            f"Frame {state.frames:,}  recent loss {recent.loss:.1%}  energy {recent.energy:.1f}  "
            f"set size {recent.set_size:.2f}  "
            + f"λd {state.decide:.2f}  " * state.adapt
            + (
                f"alarms {state.alarms:,}"
                if state.alarm
                else f"evidence {state.evidence:.2g}/{1 / state.delta:.3g}"
            )
        )
        if self._live.console.is_interactive:
            self._live.start()  # Not sooner: the progress bar of reading the data comes first.
            self._live.update(Text(line), refresh=True)
        elif state.frames >= self._printed + RECENT_FRAMES:
            self._printed = state.frames
            log.info(line)

    def close(self) -> None:
        self._live.stop()


def summarise_monitoring(state: Monitoring) -> str:
    link, recent = state.link, state.recent
    if state.snr_drop_db:
        first = (state.drop_after or 0) + 1
        link += f" That fall was emulated from frame {first:,} on."
    elif not state.certified_link:
        link += " This is not the certified link, so the promise does not apply."
    lost = describe_lost(state.frames_lost)
    pool = count_samples(state.samples, state.recordings, f"unseen {state.data}")
    rows = [
        ("Link", link),
        (
            "Frames",
            f"{state.frames:,}, drawn with replacement from {pool}.{lost}",
        ),
        ("Measured", describe_answers(state.loss, state.set_size)),
        ("Energy", describe_energy(state.energy, state.always_on_energy, None)),
    ]
    if state.recent_frames < state.frames:
        rows += [
            (
                "Recently",
                f"In the last {state.recent_frames:,} frames, {describe_answers(recent.loss, recent.set_size)}",
            )
        ]
    if state.adapt:
        adapted = (
            f"λd is now {state.decide:.3f}. It steers the long-run loss to {percent(state.alpha)}, in place of the "
            f"certificate's promise. The certified λd would have missed {state.loss_unadapted:.1%}."
        )
        rows += [("Adapted", adapted)]
    return titled_rows(*rows, ("Alarm", _alarm(state)))


def _alarm(state: Monitoring) -> str:
    if not state.alarm:
        return (
            f"None. The evidence of drift is {state.evidence:.2g}, and the alarm is at {1 / state.delta:.3g}."
        )
    again = f", the first of {state.alarms:,} alarms" * (state.alarms > 1)
    return (
        f"DRIFT at frame {state.alarm_frame:,}{again}: the certified thresholds appear to miss more than "
        f"{percent(state.alpha)}. On a link that keeps the promise, the chance of any alarm, ever, is at "
        f"most {percent(state.delta)}. Check the link, and calibrate again."
    )
