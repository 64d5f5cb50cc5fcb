"""The sizes of a model, and how it learns. Defaults are the paper's, where it gives one."""

from typing import Annotated

from pydantic import Field, model_validator

from testbed.data.settings import Task
from testbed.settings import Settings

LayerSize = Annotated[int, Field(ge=1, le=16_384)]


class Architecture(Task):
    """What is fixed once a model is trained."""

    encoder_hidden: LayerSize = Field(600, description="Hidden neurons of the encoder")
    decoder_hidden: LayerSize = Field(200, description="Hidden neurons of the decoder")
    hyper_hidden: tuple[LayerSize, ...] = Field((800, 500), min_length=1, description="Hypernetwork layers")
    tx_antennas: int = Field(10, ge=1, le=64, description="Data antennas, one per encoder output")
    rx_antennas: int = Field(2, ge=1, le=8, description="Antennas of the main receiver")
    chips_per_step: int = Field(32, ge=2, le=256, description="Bandwidth expansion factor, Lb")
    fingers: int = Field(6, ge=1, le=64, description="Consecutive chips gathered for each pulse")
    pilot_steps: int = Field(2, ge=2, le=16, description="Steps of pilots, Lp")

    @property
    def pilot_values(self) -> int:
        """Real numbers received during the pilots."""
        return self.rx_antennas * self.pilot_steps * self.chips_per_step * 2

    @property
    def finger_values(self) -> int:
        """Real numbers gathered in one step."""
        return self.tx_antennas * self.rx_antennas * self.fingers * 2

    @model_validator(mode="after")
    def _has_room(self) -> "Architecture":
        if 2 * self.fingers > self.chips_per_step:
            raise ValueError("chips_per_step must be at least twice fingers")
        return self


class TrainingSettings(Settings):
    """How `testbed train` learns."""

    epochs: int = Field(50, ge=1, le=10_000, description="Passes over the training recordings")
    batch_size: int = Field(96, ge=1, le=4_096, description="Recordings per update")
    learning_rate: float = Field(0.6, gt=0, le=10, description="Peak step size, in units of an 8-bit weight")
    channels: tuple[str, ...] = Field(
        ("tdl-a", "tdl-b", "tdl-c", "tdl-d", "tdl-e", "none"),
        min_length=1,
        description="Trained through, in turn",
    )
    snr_db: tuple[float, float] = Field((6.0, 13.0), description="Each frame's SNR is drawn from this range")
    augment: bool = Field(True, description="Move, skew, thin and time-warp the recordings")
