"""A model of what both ends spend. Nothing here was measured on a device: docs/battery.md gives the sources."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from testbed.data.events import SpikeTrains
from testbed.link.standalone.counter import counter_length
from testbed.link.standalone.parts import PacketModulator
from testbed.links import Link
from testbed.networks.activity import Activity
from testbed.networks.engine import Engine
from testbed.networks.graph import Network
from testbed.settings import Settings
from testbed.thresholds import Thresholds

PROBES = 16  # Packets on which operations are counted.


class Power(Settings):
    """The devices' figures. The defaults are a Loihi's NPU, an nRF52840's radio at 3 V and a CR2032 cell."""

    step_seconds: float | None = Field(None, gt=0, description="Duration of one step, for joules a frame")
    main_receiver_watts: float = Field(13.8e-3, gt=0, description="Power of the main receiver while on")
    wake_receiver_watts: float = Field(95e-6, ge=0, description="Power of the wake-up receiver while on")
    transmitter_watts: float = Field(14.4e-3, ge=0, description="Power of the transmitter while on")
    sleep_watts: float = Field(4.5e-6, gt=0, description="What each end draws whatever it does")
    operation_joules: float = Field(27.1e-12, ge=0, description="One synaptic operation")
    neuron_joules: float = Field(81e-12, ge=0, description="One step of one neuron")
    battery_mah: float = Field(225.0, gt=0, le=1e9, description="Each end's battery")
    battery_volts: float = Field(3.0, gt=0, le=1e3, description="Its voltage")


class End(Settings):
    """One end's mean power, by where it goes and in all, and how long a battery then lasts."""

    items: dict[str, float]
    watts: float
    days: float


class Ledger(Settings):
    """`always_on` is a receiver that has no wake-up receiver, and never switches its main one off."""

    sensor: End
    receiver: End
    always_on: End


@dataclass(frozen=True)
class Rates:
    """What happens in a second.

    sent, heard: packets. steps: for how long the main receiver is on for those that it hears, start-ups included.
    in_vain: wake-ups that find no packet. awake: the share of the time that the wake-up receiver is on.
    """

    sent: float
    heard: float
    steps: float
    in_vain: float
    awake: float = 1.0


class Costs:
    """What one packet takes of a link at a `setting`.

    Operations are counted on random inputs, as active as the model's training samples on their background.
    """

    def __init__(self, link: Link, setting: Thresholds) -> None:
        model, modulator = link.model, link.modulator
        assert isinstance(modulator, PacketModulator)
        self._link, self._steps = link, link.longest([setting]) or link.settings.longest_packet
        self._step_seconds = modulator.payload.step_chips / link.settings.chip_rate
        overhead = modulator.preamble.length + counter_length(modulator.preamble)
        self._airtime = (
            overhead / link.settings.chip_rate + modulator.air_steps(self._steps) * self._step_seconds
        )
        self._sensor_decodes = modulator.runs_decoder

        rate = model.header.signal_rate + link.settings.noise_rate * link.settings.background_adds
        active = np.random.default_rng(0).random((PROBES, self._steps, model.shape.inputs), np.float32) < rate
        ends = np.append(0, np.cumsum(active.sum(axis=2)))
        bounds = ends[self._steps * np.arange(PROBES)[:, None] + np.arange(self._steps + 1)]
        engine, sensed = Engine(model), SpikeTrains(np.nonzero(active)[2].astype(np.uint16), bounds)
        inputs, gains = model.over_a_perfect_link(engine.encode(sensed))
        self._operations = {}  # In a step.
        for side, *traced in (
            ("encoder", active, None, engine.encoder.trace(sensed)),
            ("decoder", inputs, gains, engine.decoder.trace(inputs, gains)),
        ):
            activity = Activity(model)
            activity.add(side, *traced)
            effective = activity.operations["accumulates"] + activity.operations["multiply_accumulates"]
            self._operations[side] = effective / (PROBES * self._steps)

    def ledger(self, power: Power, rates: Rates) -> Ledger:
        link, model = self._link, self._link.model

        def step_joules(side: str) -> float:
            neurons = _neurons(model.networks[side])
            return self._operations[side] * power.operation_joules + neurons * power.neuron_joules

        def end(**items: float) -> End:
            items["sleep"] = power.sleep_watts
            watts, joules = sum(items.values()), 3.6 * power.battery_mah * power.battery_volts
            return End(items=items, watts=watts, days=joules / watts / 86_400)

        # The detector is one neuron, with one operation for each active input.
        watching = (
            link.settings.noise_rate * model.shape.inputs * power.operation_joules + power.neuron_joules
        )
        start_up, on = link.settings.start_up_steps, self._step_seconds * power.main_receiver_watts
        data_steps = max(rates.steps - rates.heard * (start_up + link.demodulator.pilot_steps()), 0)
        decoder, moved = data_steps * step_joules("decoder"), {}
        if self._sensor_decodes:
            decoder, moved = 0.0, {"decoder": rates.sent * self._steps * step_joules("decoder")}
        return Ledger(
            sensor=end(
                detector=watching * 1e6 / model.shape.step_us,
                encoder=rates.sent * self._steps * step_joules("encoder"),
                **moved,
                start_ups=rates.sent * start_up * self._step_seconds * power.transmitter_watts,
                pulses=rates.sent * self._airtime * power.transmitter_watts,
            ),
            receiver=end(
                wake_up_receiver=rates.awake * power.wake_receiver_watts,
                start_ups=rates.heard * start_up * on,
                main_receiver=max(rates.steps - rates.heard * start_up, 0) * on,
                decoder=decoder,
                false_wake_ups=rates.in_vain * link.demodulator.false_alarm_steps() * on,
            ),
            always_on=end(main_receiver=power.main_receiver_watts, decoder=decoder),
        )


def _neurons(network: Network) -> int:
    return sum(layer.size for layer in network.layers)
