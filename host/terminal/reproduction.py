"""A reproduction's main numbers, for the terminal."""

from host.commands.reproduce import Reproduction
from testbed.experiments.paper import GOAL


def summarise_reproduction(result: Reproduction) -> str:
    """Figure 6 at the α and γ of the other two figures."""
    lines = [
        f"Emulated link, {result.provenance.data}, α = {GOAL.alpha:g}, γ = {GOAL.gamma:g}. Medians:",
        f"{'Scheme':<20}{'Loss':>7}{'Energy':>8}{'Set size':>10}{'Frames':>10}  Calibrations above α",
    ]
    for row in result.summary:
        if (row["figure"], row["alpha"], row["gamma"]) == (6, GOAL.alpha, GOAL.gamma):
            lines.append(
                f"{row['scheme']:<20}{row['median_loss']:>7.1%}{row['median_energy']:>8.1f}"
                f"{row['median_set_size']:>10.2f}{row['median_frames_on_air']:>10,.0f}"
                f"  {row['violations']:,} of {row['repeats']:,}"
            )
    return "\n".join([*lines, f"The figures and their numbers are in {result.folder}."])
