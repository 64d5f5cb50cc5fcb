"""An imported CNN: its accuracy beside plain torch's, its spikes on each NPU, and its certificate."""

import resource
import sys
import tempfile
from pathlib import Path

import click
import nir
import numpy as np

import host
from host.bench.npus import LoihiSettings, open_npu
from host.datasets import open_data
from testbed.link.sensing import observe
from testbed.networks.model import load_model
from testbed.settings import LinkSettings

STEPS, AT_ONCE, LAVA_FRAMES = 40, 100, 2


def outputs(model, name, sensed):
    with open_npu(name, model, LoihiSettings()) as npu:
        spikes = npu.encode(sensed)
        return spikes, npu.decode(spikes.astype(np.int16), np.zeros((len(spikes), 0), np.int16))


@click.command(help=__doc__)
@click.option("--graph", default="../shared/data/nir/cnn_sinabs.nir")
@click.option("--data", required=True, help="An N-MNIST root.")
@click.option("--samples", default=2_000, help="Test recordings for the accuracy.")
@click.option("--npus", default="lava,lava-stock", help="Those to compare with native.")
def main(graph, data, samples, npus):
    with tempfile.TemporaryDirectory() as folder:
        files = {split: Path(folder, f"{split}.npz") for split in ("10", "output")}
        models = {
            split: load_model(host.import_nir(graph, file, split=split).model)
            for split, file in files.items()
        }
        certificate = host.calibrate(
            model=files["10"], data=data, channel="none", npu="native", out=Path(folder, "run")
        ).certificate
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        unseen = host.evaluate(Path(folder, "run"))
    print(
        f"Split at 10, flat channel, 10 dB. Certified at α = 0.1: {certificate.certified}, in {peak:.2f} GB"
    )
    for name, own in ("on air", certificate.measured), ("unseen", unseen):
        print(f"  {name}: loss {own.loss:.1%}, sets of {own.set_size:.2f}, {own.energy:.1f} steps on")

    sys.path.append(str(Path(__file__).parents[1]))
    from tests.nir_reference import NirReference  # Not before, so that torch is not counted in the memory.

    shape, rng, reference = models["10"].shape, np.random.default_rng(0), NirReference(nir.read(graph))
    test, link = open_data(data, "Test", shape), LinkSettings(frame_steps=STEPS, background_adds=False)
    indices, right = rng.permutation(len(test.labels))[:samples], np.zeros(3)
    for batch in np.split(indices, range(AT_ONCE, len(indices), AT_ONCE)):
        sensed = observe(test.read(batch), shape, link, rng)
        each = [reference.run(sensed.dense(shape.inputs))["output"]]
        each += [outputs(model, "native", sensed)[1] for model in models.values()]
        right += [np.sum(own.sum(axis=1).argmax(axis=1) == test.labels[batch]) for own in each]
    print(f"Top-1 on {len(indices):,} {test.description}, {STEPS} steps, no link")
    for name, count in zip(
        ("torch, floating point", "split at 10", "split at the output"), right, strict=True
    ):
        print(f"  {name:22} {count / len(indices):.2%}")

    sensed = observe(test.read(indices[:LAVA_FRAMES]), shape, link, rng)
    for name in filter(None, npus.split(",")):
        for split, model in models.items():
            pairs = list(zip(outputs(model, "native", sensed), outputs(model, name, sensed), strict=True))
            spikes, wrong = (
                sum(own.sum() for own, _ in pairs),
                sum(np.sum(own != other) for own, other in pairs),
            )
            print(f"{name}, split at {split}: {wrong} of {spikes:,.0f} spikes differ from native")


if __name__ == "__main__":
    main()
