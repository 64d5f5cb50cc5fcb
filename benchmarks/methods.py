"""`replay` on the `ideal` link beside the paper's method and link, like for like, and what each idea contributes.

Both make the paper's one promise. Airtime is compared at equal samples. Energy is compared at equal loss on the
test recordings, because the paper's coarse grid leaves its loss far below α and `replay` would spend that slack.
"""

import tempfile

import click

import host

ONE_PROMISE = {"each_class": False, "margin_db": 0, "phantoms": False}
STOPPING = {"name": "paper", "stop_early": True}
IDEAS = {
    "The paper's link, calibrated by `replay`": {"name": "paper"},
    "+ early stop": STOPPING,
    "+ combined paths": STOPPING | {"combine_paths": True},
    "+ on only where pilots are implied": STOPPING | {"combine_paths": True, "sleep_again": True},
    "+ a 6-step wake-up code, and a trigger that weighs its inputs": {"name": "ideal"},
}
SET_SLACK = 0.1  # Classes by which a set may be larger and still count as alike.


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
def main(data):
    def measure(**settings):
        with tempfile.TemporaryDirectory() as run:
            result = host.calibrate(out=run, data=data, radio="sim", npu="native", **settings)
            return result.certificate, host.evaluate(run)

    def replay(link="ideal", **settings):
        return measure(link=link, promise=ONE_PROMISE, **settings)

    def row(*cells):
        print("| " + " | ".join(cells) + " |", flush=True)

    def shown(tested):
        return f"{tested.loss:.1%}, {tested.set_size:.2f} classes, {tested.energy:.1f} steps"

    row("Samples", "Frames of `paper`", "Frames of `replay`", "Fewer", "`paper` on Test")
    papers = {}
    for samples in (500, 2_000):
        (theirs, papers[samples]), (ours, _) = (
            measure(method="paper", samples=samples),
            replay(samples=samples),
        )
        ratio = theirs.frames_on_air / ours.frames_on_air
        row(
            f"{samples:,}",
            f"{theirs.frames_on_air:,}",
            f"{ours.frames_on_air:,}",
            f"{ratio:.0f}x",
            shown(papers[samples]),
        )

    row("`paper` on Test", "`replay` with no more loss", "At α", "Less energy")
    tried = {alpha: replay(alpha=alpha)[1] for alpha in (0.02, 0.025, 0.03, 0.04, 0.05, 0.06)}
    for paper in (measure(method="paper", alpha=0.07)[1], papers[2_000]):
        alike = [
            a
            for a, own in tried.items()
            if own.loss <= paper.loss and own.set_size <= paper.set_size + SET_SLACK
        ]
        if not alike:
            row(shown(paper), "none with sets as small", "", "")
            continue
        alpha = min(alike, key=lambda a: tried[a].energy)
        row(shown(paper), shown(tried[alpha]), f"{alpha}", f"{paper.energy / tried[alpha].energy:.1f}x")

    row("Receiver, at α = 0.1", "On Test")
    for name, link in IDEAS.items():
        row(name, shown(replay(link)[1]))


if __name__ == "__main__":
    main()
