import numpy as np
import pytest

from testbed.data.digits import Digits
from testbed.networks.model import GAIN_UNIT, load_model
from testbed.networks.settings import TrainingSettings
from testbed.settings import LinkSettings

torch = pytest.importorskip("torch", reason="needs torch: uv sync --extra train")
torch.set_num_threads(1)

from testbed.networks.training import Trainer  # noqa: E402
from testbed.networks.training_links import PacketTraining  # noqa: E402

MODEL, DIGITS, LINK = load_model("nmnist"), Digits("Train"), LinkSettings(name="standalone")


def packets(link=LINK, **settings):
    return PacketTraining(MODEL, link, TrainingSettings(**settings), DIGITS.read(np.arange(60)))


def test_packets_cross_the_real_air_and_only_those_heard_teach_the_encoder():
    def through(snr_db):
        rng = np.random.default_rng(0)
        spikes = torch.tensor(rng.random((60, 8, 10)) < 0.4).float().requires_grad_()
        inputs, gains = packets(snr_db=(snr_db, snr_db), channels=("none", "tdl-d")).air(spikes, rng)
        inputs.sum().backward()
        heard = inputs.flatten(1).any(dim=1)
        assert (gains == GAIN_UNIT).all() and torch.equal(spikes.grad.flatten(1).any(dim=1), heard)
        wrong = (inputs > MODEL.decoder.input_unit / 2) != spikes.bool()
        return heard.float().mean(), wrong[heard].float().mean()

    (all_heard, few), (_, many), (none_heard, _) = through(25), through(5), through(-15)
    assert all_heard == 1 and none_heard == 0
    assert few < 0.005 and 0.05 < many < 0.3


def test_packets_start_with_the_signal_on_a_background_from_half_to_twice_the_nominal():
    link = LinkSettings(name="standalone", frame_steps=200, packet_steps=60)
    counts = packets(link).batch(DIGITS.read(np.arange(120)), np.random.default_rng(0)).sensed.counts()
    levels = counts[:, 45:].mean(axis=1) / (link.noise_rate * MODEL.shape.inputs)
    triggered = counts[:, :12].mean(axis=1) > 1.2 * counts[:, 45:].mean(axis=1)
    assert triggered.mean() > 0.75
    low, high = np.quantile(levels[triggered & (counts[:, -1] > 0)], [0.05, 0.95])
    assert 0.45 < low < 0.65 and 1.6 < high < 2.2


@pytest.mark.parametrize(("steps", "least", "most"), [(40, 0.03, 0.2), (8, 0, 0.02)])
def test_a_packet_starts_with_its_frame_only_if_it_would_still_hold_the_signal(steps, least, most):
    link = LinkSettings(name="standalone", packet_steps=steps)
    waits = packets(link).batch(DIGITS.read(np.arange(120)), np.random.default_rng(0)).waits
    assert least <= np.mean(waits > 3) <= most and 2 * waits.max() < steps


@pytest.mark.parametrize("links", [["standalone"], ["standalone", "paper"]])
def test_the_hypernetwork_learns_only_on_the_link_that_uses_it(links):
    settings = TrainingSettings(links=links, epochs=2, batch_size=8, learning_rate=8)
    trainer = Trainer(DIGITS, np.arange(16), np.zeros(0, np.uint64), MODEL.shape, LINK, settings, 0, MODEL)
    list(trainer.run_epoch())
    tuned = trainer.model()
    assert (tuned.encoder.layers[0].synapses[0].weights != MODEL.encoder.layers[0].synapses[0].weights).any()
    assert (tuned.hyper_weights["hyper_1"] != MODEL.hyper_weights["hyper_1"]).any() == ("paper" in links)


def test_only_a_split_neuron_that_never_or_always_fires_is_pushed():
    from testbed.networks.losses import rate_penalty

    sent = torch.tensor([0.0, 0.3, 1.0]).repeat(2, 5, 1).requires_grad_()
    rate_penalty(sent).backward()
    assert sent.grad[0, 0].sign().tolist() == [-1, 0, 1]
