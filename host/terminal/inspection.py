"""What `testbed inspect` prints."""

from host.commands.inspect import ChannelFacts, DataFacts, ModelFacts, Range
from host.terminal.rows import titled_rows
from host.wording import some_of


def summarise_inspection(facts: DataFacts | ChannelFacts | ModelFacts) -> str:
    if isinstance(facts, ChannelFacts):
        return titled_rows(*_channel_rows(facts))
    if isinstance(facts, ModelFacts):
        return titled_rows(*_model_rows(facts))
    rows = titled_rows(*_data_rows(facts))
    return f"{rows}\n\n{facts.ambiguity}" if facts.ambiguity else rows


def _data_rows(facts: DataFacts) -> list[tuple[str, str]]:
    parts = " and ".join(f"{count:,} in {part}" for part, count in facts.parts.items())
    samples = f"{facts.samples:,}{f': {parts}' if parts else ''}."
    if facts.recordings < facts.samples:
        samples += f" They are clips of {facts.recordings:,} recordings."
    if facts.empty:
        samples += f" No event is in {facts.empty:,} of them."
    sized = [f"{name} ({size:,})" for name, size in zip(facts.classes, facts.class_sizes, strict=True)]
    classes = f"{some_of(sized) or 'None'}."
    if facts.unlabelled and facts.parts:
        classes += f" {facts.unlabelled:,} files have no class: move them, or set files.label_pattern."
    polarity = "of one polarity"
    if 0 < facts.on_events < facts.events:
        polarity = f"of which {facts.on_events / facts.events:.0%} are on"
    return [
        ("Samples", samples),
        ("Classes", classes),
        *([("Subjects", f"{some_of(facts.subjects)}.")] if facts.subjects else []),
        ("Events", f"{facts.events:,}, {polarity}."),
        ("Sensor", f"{facts.sensor[0]} × {facts.sensor[1]} pixels."),
        ("Span", f"{_describe(facts.span_us, 1e-3, 'ms')}."),
    ]


def _channel_rows(facts: ChannelFacts) -> list[tuple[str, str]]:
    silent = f" Nothing arrives on {facts.silent:,} of them." if facts.silent else ""
    return [
        ("Links", f"{facts.links:,}.{silent}"),
        ("Antennas", f"{facts.tx_antennas} transmit and {facts.rx_antennas} receive."),
        ("Paths", f"{_describe(facts.paths, 1, 'a link')}."),
        ("Span", f"{_describe(facts.span_ns, 1, 'ns')}."),
        ("Power", f"{_describe(facts.power_db, 1, 'dB')}."),
    ]


def _model_rows(facts: ModelFacts) -> list[tuple[str, str]]:
    def layers(sizes: dict[str, int]) -> str:
        return f"{', '.join(f'{name} ({size:,})' for name, size in sizes.items())}."

    architecture = facts.settings["architecture"]
    tables = ("clips", "files", "audio")
    remembered = [
        f"{table}.{key} = " + (f"'{value}'" if isinstance(value, str) else str(value))
        for table in tables
        for key, value in architecture.get(table, {}).items()
    ]
    inputs = " × ".join(map(str, facts.input_shape))
    trained = f"{facts.training_samples:,} {facts.trained_on}." if facts.training_samples else "Unknown."
    return [
        ("Classes", f"{some_of(facts.classes)}."),
        (
            "Sensor",
            f"{facts.sensor[0]} × {facts.sensor[1]} pixels as {inputs} inputs, {facts.step_us:,} µs a step.",
        ),
        ("Encoder", layers(facts.encoder)),
        *[("Spikes", f"Graded, with {facts.spike_bits} bits at the split.")] * (facts.spike_bits > 1),
        ("Decoder", layers(facts.decoder)),
        ("Trained on", trained),
        *(("" if line else "Reads with", setting) for line, setting in enumerate(remembered)),
        ("Digest", facts.digest),
    ]


def _describe(values: Range, scale: float, unit: str) -> str:
    least, median, most = (
        f"{round(value * scale, 3):,.10g}" for value in (values.min, values.median, values.max)
    )
    return f"{median} {unit}" if least == most else f"{least} to {most} {unit}, with a median of {median}"
