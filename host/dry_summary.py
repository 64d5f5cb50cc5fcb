"""A dry run in words."""

from host.dry_running import DryRun
from host.summaries import _rows


def summarise_dry_run(result: DryRun) -> str:
    operations, fit = result.synaptic_operations, result.loihi
    layers = ", ".join(f"{name.replace('_', ' ')} {mean:,.1f}" for name, mean in result.layer_spikes.items())
    compared = (
        f"{result.spikes:,} output spikes. This is the reference; choose another --npu to compare."
        if result.npu == "native"
        else f"{result.spike_mismatches:,} against native, in {result.spikes:,} output spikes."
    )
    rows = [
        ("Link", f"{result.link} The receiver is always on."),
        ("Samples", f"{result.samples:,} unseen {result.data}."),
        ("NPU", f"{result.npu}, at {result.frames_per_second:,.1f} frames/s through both networks."),
        ("Top-1", f"{result.accuracy:.1%}"),
        ("Mismatches", compared),
        ("Spikes", f"Per sample: {layers}."),
        (
            "Operations",
            f"Per sample: {operations['accumulates']:,.0f} effective accumulates and "
            f"{operations['multiply_accumulates']:,.0f} multiply-accumulates, of {operations['dense']:,.0f} dense.",
        ),
        (
            "Sparsity",
            f"{result.activation_sparsity:.1%} of activations and {result.connection_sparsity:.1%} of weights "
            "are zero.",
        ),
        ("Loihi 2", f"{'Fits, by estimate' if fit.fits else 'DOES NOT FIT'}: {fit.describe()}."),
    ]
    return _rows(*rows, *[("Raster", str(result.raster))] * bool(result.raster))
