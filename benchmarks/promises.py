"""What each promise costs, and whether the default ones hold on unseen recordings at their margin."""

import tempfile

import click

import host

NONE = {"each_class": False, "margin_db": 0, "phantoms": False}
STEPS = {
    "The loss alone": NONE,
    "With each class": NONE | {"each_class": None},
    "With a margin of 3 dB": NONE | {"margin_db": None},
    "With silence": NONE | {"phantoms": None},
    "All three, the default": {},
}


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option("--link")
@click.option("--seeds", default=5)
def main(data, link, seeds):
    def calibrate(run, **settings):
        return host.calibrate(
            out=run, data=data, link=link, radio="sim", npu="native", **settings
        ).certificate

    def shown(result):
        return f"{result.loss:.1%} | {max(result.class_loss.values()):.1%}"

    print(
        "| Promises | Frames | Energy | Set size | Loss | Worst class | At −3 dB | Worst class |\n"
        + "|---" * 8
        + "|"
    )
    cases = [(name, {"promise": promise}) for name, promise in STEPS.items()]
    for name, settings in cases + [(f"The default, seed {seed}", {"seed": seed}) for seed in range(1, seeds)]:
        with tempfile.TemporaryDirectory() as run:
            certificate, nominal, weak = (
                calibrate(run, **settings),
                host.evaluate(run),
                host.evaluate(run, attenuate=3),
            )
        print(
            f"| {name}{'' if certificate.certified else ' (NOT CERTIFIED)'} | {certificate.frames_on_air:,} "
            f"| {nominal.energy:.1f} | {nominal.set_size:.2f} | {shown(nominal)} | {shown(weak)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
