import json

import click

import host
from host.cli import options


@click.command()
@click.argument("run", required=False)
@click.option("--sigmf", metavar="OUT", help="Write the raw samples as OUT.sigmf-meta and OUT.sigmf-data.")
@click.option("--nir", metavar="FOLDER", help="Write the networks as encoder.nir and decoder.nir.")
@click.option("--model", metavar="NAME|FILE", help="For NIR without a run. Default: nmnist.")
@options.as_json
def export(run: str | None, sigmf: str | None, nir: str | None, model: str | None, as_json: bool) -> None:
    """Write captured samples as SigMF, or the networks as NIR.

    SigMF needs a RUN that was made with `calibrate --keep-iq`. NIR takes a RUN's model, or --model.
    """
    if sigmf is None and nir is None:
        raise click.UsageError("Say what to export, with --sigmf OUT or --nir FOLDER.")
    if run is None and sigmf is not None:
        raise click.UsageError("--sigmf needs a RUN.")
    if run is not None and model is not None:
        raise click.UsageError("A RUN has its own model. Give RUN or --model.")

    fields: dict[str, object] = {}
    lines = []
    if run is not None and sigmf is not None:
        samples = host.export_sigmf(run, sigmf)
        fields |= samples.model_dump(mode="json")
        lines += [
            f"Wrote {samples.frames:,} frames in {samples.samples:,} samples to {samples.meta} and {samples.data}."
        ]
    if nir is not None:
        networks = host.export_nir(run or model or "nmnist", nir)
        fields |= networks.model_dump(mode="json")
        lines += [f"Wrote {' and '.join(map(str, networks.files.values()))}. NIR cannot carry:"]
        lines += [f"- {sentence}" for sentence in networks.not_carried]
    click.echo(json.dumps(fields) if as_json else "\n".join(lines))
