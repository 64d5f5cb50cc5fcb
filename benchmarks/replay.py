"""What choosing among the settings on stored captures costs, beside capturing them on loopback."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np
from host.calibration.methods import by_replay

import host
from host.bench.opening import open_bench
from host.calibration.sending import Sender
from host.datasets import open_data
from host.runs.run import Run
from testbed.batches import generator, map_batches, untracked
from testbed.data.selection import unseen


def fastest(work):
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option("--samples", default=2_000)
def main(data, samples):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        result = host.calibrate(out=Path(folder, "run"), data=data, samples=samples, npu="native")
        run, plan = Run(result.run), result.plan
        config, model, settings = run.config(), run.model(), [own.thresholds() for own in plan.candidates]
        sender = Sender(run, config, plan, None, stack, untracked)
        choosing = fastest(lambda: by_replay(sender, config, settings))
        print(f"Choosing among {len(settings)} settings, from disk to λd: {1000 * choosing:.0f} ms")

        recordings, sense = open_data(data, "Train", model.shape), np.array([own.sense for own in settings])
        indices = generator(0).permutation(unseen(recordings, model.trained_on).indices)[:samples]
        for npu in ("lava", "native"):
            with open_bench(config.model_copy(update={"npu": npu}), model) as bench:

                def capture(number, batch, bench=bench):
                    sent = bench.pipeline.transmit(
                        recordings.read(batch), sense, bench.radio, generator(number)
                    )
                    Run(Path(folder)).write_arrays(f"{number}.npz", chips=sent.capture.chips)

                capturing = fastest(
                    lambda: list(map_batches(capture, indices, plan.batch_size, untracked, ""))
                )
            print(
                f"Capturing with --npu {npu}: {1000 * capturing:.0f} ms, so choosing costs {choosing / capturing:.1%}"
            )


if __name__ == "__main__":
    main()
