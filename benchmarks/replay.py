"""What choosing among the settings on stored captures costs, beside capturing them on loopback."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np

import host
from host.bench.opening import make_link, open_bench
from host.calibration.goal import goal_of, procedure_of
from host.calibration.resuming import find_samples
from host.calibration.sending import Sender
from host.runs.run import SAMPLES, TABLES, Run
from testbed.batches import generator, map_batches, untracked


def fastest(work):
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option("--link")
@click.option("--samples", default=2_000)
def main(data, link, samples):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        result = host.calibrate(out=Path(folder, "run"), data=data, link=link, samples=samples, npu="native")
        run, plan = Run(result.run), result.plan
        (run.path / TABLES / "000.npz").unlink()  # So that the captures are replayed.
        config, model, rows = run.config(), run.model(), run.schedule()
        sender = Sender(run, config, plan, None, stack, untracked)
        procedure = procedure_of(config, goal_of(config, model.shape, rows), plan.decides, plan.digits)
        choosing = fastest(lambda: procedure.run(plan.candidates, lambda *asked: sender.round(*asked).tables))
        print(f"Choosing among {len(plan.candidates)} settings, from disk to λd: {1000 * choosing:.0f} ms")

        recordings, parts = (
            find_samples(config, model, run.read_arrays(SAMPLES), untracked),
            make_link(config, model, run.fitted()),
        )
        with open_bench(config.model_copy(update={"npu": "auto"}), parts) as bench:

            def capture(number, batch):
                own = rows.rows(batch), plan.candidates[:1], bench.path, generator(number)
                chips = bench.pipeline.transmit(*recordings, *own).capture.chips
                Run(Path(folder)).write_arrays(f"{number}.npz", chips=chips)

            capturing = fastest(
                lambda: list(map_batches(capture, np.arange(len(rows)), plan.batch_size, untracked, ""))
            )
        print(
            f"Capturing on {bench.npu}: {1000 * capturing:.0f} ms, so choosing costs {choosing / capturing:.1%}"
        )


if __name__ == "__main__":
    main()
