"""The sizes of a model, and how it learns. Defaults are the paper's, where it gives one."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from testbed.data.settings import Task
from testbed.settings import Settings

MAX_LAYER = 16_384
GENERATED = "shapes", "jumbles"  # Outliers that training makes for itself.

LayerSize = Annotated[int, Field(ge=1, le=MAX_LAYER)]
Side = Annotated[int, Field(ge=1, le=64)]
NeuronKind = Literal["lif", "cuba-lif", "if"]


class LayerSettings(Settings):
    """One entry in a network's hidden layers: dense with `neurons`, a convolution with `channels`, or a `pool`.

    `kernel`, `stride` and `pool` count rows and columns alike, and skip an axis of length 1.
    """

    neurons: LayerSize | None = Field(None, description="Neurons of a dense layer")
    channels: int | None = Field(None, ge=1, le=1_024, description="Channels of a convolution")
    pool: Side | None = Field(None, description="Side of the squares whose spikes are summed")
    kernel: Side = Field(3, description="Side of a convolution's kernel")
    stride: Side = Field(1, description="A convolution's stride")
    recurrent: bool = Field(False, description="The layer also takes its own spikes of the step before")
    kind: NeuronKind | None = Field(None, description="Its neurons; without it, the architecture's `kind`")
    leak: float | None = Field(None, ge=0, lt=1, description="Without it, the architecture's `leak`")

    @model_validator(mode="after")
    def _is_one_thing(self) -> "LayerSettings":
        given = self.model_dump(exclude_defaults=True).keys()
        if len(given & {"neurons", "channels", "pool"}) != 1:
            raise ValueError("each entry needs exactly one of neurons, channels and pool")
        if self.pool and len(given) > 1:
            raise ValueError("a pool is an entry of its own, such as { pool = 2 }")
        if self.neurons and given & {"kernel", "stride"}:
            raise ValueError(
                "kernel and stride are for a convolution, which has channels in place of neurons"
            )
        return self


Layers = Annotated[tuple[LayerSettings, ...], Field(max_length=64)]


class Architecture(Task):
    """What is fixed once a model is trained."""

    encoder_hidden: LayerSize = Field(600, description="Hidden neurons of the encoder")
    decoder_hidden: LayerSize = Field(200, description="Hidden neurons of the decoder")
    encoder_layers: Layers | None = Field(None, description="Hidden layers, in place of encoder_hidden")
    decoder_layers: Layers | None = Field(None, description="Hidden layers, in place of decoder_hidden")
    kind: NeuronKind = Field("lif", description="The neurons of every layer that names no other")
    leak: float = Field(0.1, ge=0, lt=1, description="The share of its voltage that a neuron loses in a step")
    readout: Literal["spiking", "leaky"] = Field("spiking", description="The decoder's last layer")
    split_neurons: LayerSize | None = Field(None, description="Encoder outputs; without it, tx_antennas")
    equaliser: Literal["hypernetwork", "classical"] = Field(
        "hypernetwork", description="What undoes the channel; classical unless each neuron has an antenna"
    )
    spike_bits: int = Field(
        1, ge=1, le=8, description="Of a spike at the split; with more than 1 it is graded"
    )
    graded: bool = Field(False, description="Pulses have amplitudes; it follows from spike_bits")
    hyper_hidden: tuple[LayerSize, ...] = Field((800, 500), min_length=1, description="Hypernetwork layers")
    tx_antennas: int = Field(10, ge=1, le=64, description="Data antennas")
    rx_antennas: int = Field(2, ge=1, le=8, description="Antennas of the main receiver")
    chips_per_step: int = Field(32, ge=2, le=MAX_LAYER + 64, description="Bandwidth expansion factor, Lb")
    fingers: int = Field(6, ge=1, le=64, description="Consecutive chips gathered for each pulse")
    pilot_steps: int = Field(2, ge=2, le=16, description="Steps of pilots, Lp")

    @property
    def split(self) -> int:
        """Neurons whose spikes cross the air. Neuron n is sent from antenna n modulo `tx_antennas`."""
        return self.split_neurons or self.tx_antennas

    @property
    def antennas_in_use(self) -> int:
        return min(self.split, self.tx_antennas)

    @property
    def pilot_pulses(self) -> int:
        """How many neurons, the first, send pilots: as many for each antenna as fit a step without overlap."""
        room = min(self.split, self.chips_per_step // self.fingers)
        return max(room // self.antennas_in_use, 1) * self.antennas_in_use

    @property
    def least_chips(self) -> int:
        """A classical equaliser needs a chip for each neuron, and pilots that do not overlap."""
        if self.equaliser == "hypernetwork":
            return 2 * self.fingers
        return max(self.split + self.fingers - 1, max(self.antennas_in_use, 2) * self.fingers)

    @property
    def pilot_values(self) -> int:
        """Real numbers received during the pilots."""
        return self.rx_antennas * self.pilot_steps * self.chips_per_step * 2

    @property
    def finger_values(self) -> int:
        """Real numbers gathered in one step."""
        return self.tx_antennas * self.rx_antennas * self.fingers * 2

    def hidden_layers(self, network: str) -> tuple[LayerSettings, ...]:
        """Those of the `encoder` or the `decoder`, however they were given."""
        layers = getattr(self, f"{network}_layers")
        return (LayerSettings(neurons=getattr(self, f"{network}_hidden")),) if layers is None else layers

    @model_validator(mode="after")
    def _fits_the_air(self) -> "Architecture":
        if self.spike_bits > 1:
            self._default("graded", True)
            if not self.graded:
                raise ValueError(f"spikes of {self.spike_bits} spike_bits are graded; remove graded = false")
        needs_classical = self.split != self.tx_antennas or self.graded
        if needs_classical:
            self._default("equaliser", "classical")
        if self.equaliser == "classical":
            self._default("chips_per_step", max(self.chips_per_step, self.least_chips))
        elif needs_classical:
            raise ValueError(
                "a hypernetwork needs an antenna for each of the split_neurons, and pulses that are not graded; "
                'set equaliser = "classical"'
            )
        elif self.chips_per_step > 256:
            raise ValueError("a hypernetwork takes at most 256 chips_per_step")
        if self.chips_per_step < self.least_chips:
            raise ValueError(
                f"chips_per_step must be at least {self.least_chips} with {self.fingers} fingers, "
                f"{self.split} neurons at the split and this equaliser"
            )
        return self

    @model_validator(mode="after")
    def _has_one_description(self) -> "Architecture":
        given = self.model_dump(exclude_defaults=True).keys()
        for network in ("encoder", "decoder"):
            if given >= {f"{network}_hidden", f"{network}_layers"}:
                raise ValueError(f"give {network}_hidden or {network}_layers, not both")
        return self

    def _default(self, name: str, value: Any) -> None:
        """A default that depends on other settings. It is stored with the model like any value."""
        if name not in self.model_fields_set:
            self.__dict__[name] = value


class TrainingSettings(Settings):
    """How `testbed train` learns."""

    epochs: int = Field(50, ge=1, le=10_000, description="Passes over the training recordings")
    batch_size: int = Field(96, ge=1, le=4_096, description="Recordings per update")
    learning_rate: float = Field(0.6, gt=0, le=10, description="Peak step size, in units of an 8-bit weight")
    links: tuple[Literal["standalone", "ofdm-analog", "ofdm-digital", "paper"], ...] = Field(
        ("standalone", "paper"), min_length=1, description="Batches take turns through these links"
    )
    channels: tuple[str, ...] = Field(
        ("tdl-a", "tdl-b", "tdl-c", "tdl-d", "tdl-e", "none"),
        min_length=1,
        description="Trained through, in turn",
    )
    snr_db: tuple[float, float] = Field((6.0, 13.0), description="Each frame's SNR is drawn from this range")
    augment: bool = Field(True, description="Distort the recordings afresh in each epoch")
    outliers: tuple[str, ...] = Field((), description="Of no class: shapes, jumbles, or folders of your own")
    outlier_share: float = Field(0.25, gt=0, le=4, description="Outliers for each recording of a batch")
    calibration_weight: float = Field(0.0, ge=0, le=100, description="Of the calibration error in the loss")
    members: int = Field(1, ge=1, le=16, description="Decoders that read one transmission")
    ensemble: Literal["apart", "posterior", "synaptic"] = Field(
        "apart", description="Where members come from"
    )
    weight_noise: float = Field(
        4.0, gt=0, le=64, description="A device's noise on an 8-bit weight, or a posterior's first spread"
    )
    kl_weight: float = Field(0.05, ge=0, le=100, description="Of the posterior's distance from the prior, β")
    robust_t: float | None = Field(
        None, ge=0, le=1, description="Train the members' mean with the robust loss"
    )

    @model_validator(mode="after")
    def _has_members(self) -> "TrainingSettings":
        if self.ensemble != "apart" and self.members == 1:
            raise ValueError(f'ensemble = "{self.ensemble}" needs two or more members')
        return self
