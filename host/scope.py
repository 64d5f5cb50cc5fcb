"""What a certificate covers, in plain words."""

from typing import Any

import numpy as np

from host.config import Config
from host.runs.records import Plan
from host.wording import count_samples, some_of
from testbed.link.channel import NAMES
from testbed.networks.model import Model
from testbed.settings import ChannelSettings


def describe_link(channel: ChannelSettings, radio: dict[str, Any]) -> str:
    """The link, beginning with whether its fading was emulated. `radio` is the radio's own description."""
    noise = f"noise added for {channel.snr_db:g} dB SNR" if channel.add_noise else "no noise added"
    carried = f"The chips were carried by {radio['carrier']}."
    if (own_db := radio.get("receiver_snr_db")) is not None:
        lead = (
            "The receiver's own noise came on top, and alone"
            if channel.add_noise
            else "The SNR came from the receiver's own noise, which"
        )
        carried += f" {lead} gave {own_db:.0f} dB when the bench was set up."
    if change_db := radio.get("gain_change_db"):
        carried += f" The path's gain has changed by {change_db:+.1f} dB since it was calibrated."
    if channel.name == "none":
        return f"No fading was emulated, {'only' if channel.add_noise else 'and'} {noise}. {carried}"
    source = channel.name if channel.name in NAMES else f"the responses in {channel.name}"
    paths = "all paths" if channel.paths == "all" else f"up to {channel.paths} paths"
    return (
        f"The fading was emulated: {source}, {paths}, drawn afresh for every frame, with {noise}. {carried}"
    )


def describe_scope(
    config: Config, radio: dict[str, Any], plan: Plan, model: Model, labels: np.ndarray, shared: bool
) -> str:
    """The link, what the promise extends to, and what it does not. `labels` are those of the samples that were sent."""
    if config.channel.name == "none":
        channels = "the channel states met while calibrating, and no others"
    elif config.channel.name.startswith("tdl-"):
        channels = "new draws of that fading"
    else:
        channels = "links drawn from that same list"
    if config.channel.name != "none" and "path_gain" in radio:
        channels += ", over the path between the radios as it was while calibrating"
    sent = count_samples(plan.samples, plan.blocks, plan.data)
    unit = (
        "frames"
        if plan.blocks == plan.samples
        else "recordings, each counted once by the mean over its clips"
    )
    scope = (
        f"{describe_link(config.channel, radio)} The promise covers {channels}, at that SNR, with this model "
        f"and these link settings, for independent samples like the {sent} that were sent. "
        f"It holds on average over {unit}, not for each class or each channel."
    )
    if absent := [name for label, name in enumerate(model.shape.class_list) if label not in labels]:
        scope += f" No sample of class {some_of(absent)} was sent, so it does not cover data that has any."
    met, trained = plan.left_out["trained_on"], model.header.training.get("samples", 0)
    if config.data is not None and met < trained:
        scope += (
            f" Of the model's {trained:,} training samples, {met:,} were recognised in this data. The promise is "
            "void if it holds edited copies of others."
        )
    if config.radio == "gnuradio":
        scope += (
            " Whatever the flowgraph did, emulated or real, is counted here as the path and the receiver's own "
            "noise. The testbed cannot read its blocks or settings, and the promise lapses if they change."
        )
    if shared:
        scope += (
            " This certificate shares its captures with the run's first. Each is valid on its own, and γ may be "
            "chosen freely, but the promise is void if α was chosen by comparing them."
        )
    return scope
