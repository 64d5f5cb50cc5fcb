"""Airtime and energy of `replay` beside `paper`, measured on test recordings, and what each idea contributes."""

import tempfile
from pathlib import Path

import click

import host
from testbed.settings import LinkSettings

PAPER_RECEIVER = LinkSettings().model_dump(
    include={"wake_steps", "combine_paths", "sleep_again", "stop_early"}
)
STOPPING = PAPER_RECEIVER | {"stop_early": True}
IDEAS = {
    "replay, the paper's receiver": PAPER_RECEIVER,
    "+ early stop": STOPPING,
    "+ combined paths": STOPPING | {"combine_paths": True},
    "+ back to sleep": STOPPING | {"combine_paths": True, "sleep_again": True},
    "+ 6-step wake-up code": {},
}


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option("--radio", default="loopback")
def main(data, radio):
    def measure(name, baseline=None, **settings):
        with tempfile.TemporaryDirectory() as folder:
            certificate = host.calibrate(
                out=Path(folder), data=data, radio=radio, npu="native", **settings
            ).certificate
            tested = host.evaluate(folder)
        frames, energy = baseline or (certificate.frames_on_air, tested.energy)
        print(
            f"| {certificate.alpha} | {name} | {certificate.frames_on_air:,} "
            f"| {frames / certificate.frames_on_air:.0f}x "
            f"| {tested.energy:.1f} | {energy / tested.energy:.1f}x | {tested.set_size:.2f} | {tested.loss:.1%} "
            f"| {tested.accuracy:.1%} |",
            flush=True,
        )
        return certificate, (certificate.frames_on_air, tested.energy)

    print("| α | Method | Frames | Fewer | Energy | Less | Set size | Loss | Top-1 |\n" + "|---" * 9 + "|")
    for alpha in (0.05, 0.2, 0.1):
        certificate, paper = measure("paper", method="paper", alpha=alpha)
        measure("replay", paper, alpha=alpha)
    measure("replay, with paper's samples", paper, samples=certificate.samples)
    for name, link in IDEAS.items():
        measure(name, paper, link=link)


if __name__ == "__main__":
    main()
