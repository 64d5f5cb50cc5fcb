"""What a certificate covers, in plain words."""

from typing import Any

import numpy as np

from host.background import ON_AIR
from host.config import SAMPLED_RADIOS, Config
from host.runs.records import Background, People, Plan
from host.unseen import training_scope
from host.wording import EXPLORATION, count_samples, some_of
from testbed.link.channel import NAMES
from testbed.networks.model import Model
from testbed.provenance import PartRecord
from testbed.settings import ChannelSettings, LinkSettings
from testbed.table import Table


def describe_link(channel: ChannelSettings, radio: dict[str, Any], level_db: float = 0.0) -> str:
    """The link, beginning with whether its fading was emulated. `radio` is the radio's own description."""
    noise = f"noise added for {channel.snr_db:g} dB SNR" if channel.add_noise else "no noise added"
    carried = f"The chips were carried by {radio.get('carrier', 'a radio of your own')}."
    if (own_db := radio.get("receiver_snr_db")) is not None:
        lead = (
            "The receiver's own noise came on top, and alone"
            if channel.add_noise
            else "The SNR came from the receiver's own noise, which"
        )
        carried += f" {lead} gave {own_db:.0f} dB when the bench was set up."
    if level_db:
        moved = "raised" if level_db > 0 else "weakened"
        carried += f" The signal was then {moved} by {abs(level_db):g} dB, and not the noise."
    if change_db := radio.get("gain_change_db"):
        carried += f" The path's gain has changed by {change_db:+.1f} dB since it was calibrated."
    carried += _describe_others(channel)
    if channel.name == "none":
        return f"No fading was emulated, {'only' if channel.add_noise else 'and'} {noise}. {carried}"
    source = channel.name if channel.name in NAMES else f"the responses in {channel.name}"
    paths = "all paths" if channel.paths == "all" else f"up to {channel.paths} paths"
    if not channel.name.startswith("tdl-"):
        paths += (
            ", each link scaled to unit power"
            if channel.scale_links
            else ", with the SNR that of the median link"
        )
    return (
        f"The fading was emulated: {source}, {paths}, drawn afresh for every frame, with {noise}. {carried}"
    )


def describe_background(background: Background, link: LinkSettings) -> str:
    """What the sensor saw besides the signal."""
    source = (
        f"drawn from {background.seconds:,.0f} s of recordings"
        if background.seconds
        else f"emulated: independent noise in {100 * link.noise_rate:.3g}% of the inputs at each step"
    )
    scaled = f", times {background.scale:g}" * (background.scale != 1)
    meets = "It went on during a signal." if link.background_adds else "A signal replaced it."
    text = f"The sensor's background was {source}{scaled}. {meets}"
    if (spread := background.spread) != 1:
        text += f" Silent frames had from {1 / spread:.2g} to {spread:g} times as much."
        text += " Phantoms are averaged over that range."
    return text


def describe_people(people: People | None) -> str:
    """Sentences to append, where it is known who the samples were of."""
    if people is None:
        return ""
    sent = f"{people.count:,} {'person' if people.count == 1 else 'people'}"
    return {
        "new": f" It is for new people, found as these {sent} were, none of whom the model or the twin had met.",
        "similar": (
            f" Each of their {sent} counted once, and the twin had others. The model may have been trained on the "
            "same people, so it is not a promise about people who are new to it."
        ),
        "these": f" It is for new recordings of the same {sent}, in this mix, and says nothing of anyone else.",
    }[people.covers]


def _describe_others(channel: ChannelSettings) -> str:
    others = [
        f"a neighbour at address {own.address} with {own.per_second:g} packets a second at {own.level_db:+g} dB"
        for own in channel.neighbours
    ]
    if len(others) > 2:
        levels = [own.level_db for own in channel.neighbours]
        rate = sum(own.per_second for own in channel.neighbours)
        others = [
            f"{len(others)} neighbours with {rate:g} packets a second in all, at up to {max(levels):+g} dB"
        ]
    for own in channel.interference:
        often = f"{own.per_second:g} times a second" if own.per_second else "without a pause"
        others.append(f"{own.recording or f'{own.duration} of noise'} {often} at {own.level_db:+g} dB")
    return f" The emulated air also held {'; '.join(others)}." if others else ""


def describe_scope(
    config: Config,
    radio: dict[str, Any],
    plan: Plan,
    model: Model,
    rows: Table,
    shared: bool,
    certified: bool,
) -> str:
    """The link, what the promise extends to, and whatever could void it. `rows` are the frames that were sent."""
    if not certified:
        return describe_link(config.channel, radio)
    if config.channel.name == "none":
        channels = "the channel states met while calibrating, and no others"
    elif config.channel.name.startswith("tdl-"):
        channels = "new draws of that fading"
    else:
        channels = "links drawn from that same list"
    if config.channel.name != "none" and "path_gain" in radio:
        channels += ", over the path between the radios as it was while calibrating"
    sent = count_samples(plan.samples, plan.blocks, plan.data)
    scope = (
        f"{describe_link(config.channel, radio)} The promise covers {channels}, with this model and these link "
        f"settings, for independent samples like the {sent} that were sent."
    )
    scope += describe_people(plan.people)
    if plan.people and plan.people.are_blocks and config.promise.outliers:
        scope += " Outliers were counted by recording, so that promise is only for whoever made them."
    labels = set(rows["label"].tolist())
    if absent := [name for label, name in enumerate(model.shape.class_list) if label not in labels]:
        scope += f" No sample of class {some_of(absent)} was sent, so it does not cover data that has any."
    met, (trained, *earlier) = plan.left_out["trained_on"], _training_sizes(model.header.training)
    if config.data is not None and met < trained and met not in earlier:
        scope += (
            f" Of the model's {trained:,} training samples, {met:,} were recognised in this data. The promise is "
            "void if it holds edited copies of others."
        )
    scope += training_scope(model)
    if (seconds := plan.background.seconds) and rows["silent"].any():
        on_air = seconds * (ON_AIR[1] - ON_AIR[0])
        frames = on_air * 1e6 / model.shape.step_us / config.link.frame_steps
        scope += (
            f" The promise on phantoms is about windows of the background recordings: of their {seconds:,.0f} s, the "
            f"{on_air:,.0f} s that were kept for the air, which is {frames:,.0f} frames end to end. It says nothing "
            "of what they did not catch."
        )
    if config.radio == "gnuradio":
        scope += (
            " Whatever the flowgraph did, emulated or real, is counted here as the path and the receiver's own "
            "noise. The testbed cannot read its blocks or settings, and the promise lapses if they change."
        )
    if plan.explores:
        scope += f" {EXPLORATION} The captures are those of {plan.explores.run}."
    if shared:
        scope += (
            " This certificate shares its captures with the run's first. Each is valid on its own, and γ may be "
            "chosen freely, but the promise is void if α was chosen by comparing them."
        )
    return scope


def describe_conditions(
    config: Config, plan: Plan, rows: Table, seconds: float, step_us: int
) -> dict[str, str]:
    """The small print of a certificate, by subject. `seconds` run from the first frame to the last."""
    levels, silent = np.unique(rows["level_db"]), rows["silent"]
    unit = (
        "frames"
        if plan.blocks == plan.samples
        else "recordings, each counted once by the mean over its clips"
    )
    if plan.people and plan.people.are_blocks:
        unit = "people, each counted once by the mean over their samples"
    listed = ", ".join(f"{level:+.3g}" if level else "0" for level in levels)
    weakest = rows["signal"] & (rows["level_db"] == levels[0])
    there = (
        f"At the weakest, answers held {rows.mean('set_size', weakest):.2f} classes and took "
        f"{rows.mean('energy', weakest):.1f} steps."
    )
    person = " or person" * bool(plan.people)
    conditions = {
        "Averages": f"Each promise holds on average over {unit}, and not for each channel{person}.",
        "Levels": f"Tested at {listed} dB from the nominal level, and not between. Only missed classes were tested "
        f"away from 0. {there}"
        if len(levels) > 1
        else "Tested at the nominal level only. A signal 1 dB weaker can break the promise.",
        "Background": describe_background(plan.background, config.link),
        "Receiver": config.link.caveat(),
    }
    if silent.any():
        lost, frame_seconds = np.count_nonzero(rows["lost"] & silent), config.link.frame_steps * step_us / 1e6
        conditions["Silence"] = (
            f"{np.count_nonzero(silent):,} frames held only the sensor's background."
            + f" The radio lost {lost:,} of them, which the promise on phantoms leaves out." * bool(lost)
            + " The receiver listened to each for about a packet's time, so other transmitters had little chance to "
            "cause a phantom."
            * config.link.stands_alone
            + f" A frame lasts {frame_seconds:.3g} s, so 1% of them would be {36 / frame_seconds:,.0f} an hour."
            + f" The thresholds were chosen for {config.promise.events_per_hour:g} events an hour."
        )
    if (outliers := rows["outlier"]).any():
        lost = np.count_nonzero(rows["lost"] & outliers)
        conditions["Outliers"] = (
            f"{np.count_nonzero(outliers):,} frames held outliers from {config.promise.outliers}, at the nominal level."
            + f" The radio lost {lost:,} of them, which their promise leaves out." * bool(lost)
            + " It covers outliers like those, in the same mix, and no other kinds."
        )
    if config.channel.neighbours or config.channel.interference:
        conditions["Others on air"] = (
            "They met each frame at random, for as long as it was on air. The wake-ups and phantom answers that "
            "they cause between packets are not in the promises: `testbed run` measures those."
        )
    if plan.in_bursts:
        blocks = len(np.unique(rows["block"]))
        conditions["Bursts"] = (
            f"The frames were tested in {blocks:,} blocks, over {seconds:,.0f} s. Interference or drift that is "
            "slower than that was not tested."
        )
    elif config.radio in SAMPLED_RADIOS:  # A plan of format 1.
        conditions["Bursts"] = (
            "Frames that shared a burst were tested as independent, so interference that spoils whole bursts can "
            "void the promise. A new run tests bursts as blocks."
        )
    if config.parts:
        records = config.model_dump()["parts"].items()
        conditions["Own parts"] = "; ".join(f"{role}: {PartRecord(**own)}" for role, own in records) + "."
    return {subject: text for subject, text in conditions.items() if text}


def _training_sizes(record: dict[str, Any]) -> list[int]:
    """The samples of each stage of a model's training that states them, the last first."""
    before = _training_sizes(record["earlier"]) if "earlier" in record else []
    return [record.get("samples", 0), *filter(None, before)]
