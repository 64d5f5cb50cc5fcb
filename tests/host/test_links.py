"""`ofdm-analog`, `ofdm-digital` and `label` in whole runs."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import host
from host.bench_file import load_config
from host.comparing.differences import differences, unfairness
from host.runs.finished import Finished
from host.runs.run import Run
from testbed.data.digits import Digits
from testbed.errors import InputError
from testbed.links import Link
from testbed.networks.model import load_model
from testbed.settings import LinkSettings
from testbed.streaming.battery import Costs, Power, Rates
from testbed.thresholds import Thresholds
from tests.host.conftest import QUICK, timeless
from tests.streams import on_background

NAMES = "ofdm-analog", "ofdm-digital", "label"
SMALL = QUICK | {"samples": 200, "twin_samples": 100, "alpha": 0.2, "shortlist": 2}


@pytest.fixture(scope="module", params=NAMES)
def result(request, tmp_path_factory):
    link = {"name": request.param, "packet_steps": 12}
    return host.calibrate(out=tmp_path_factory.mktemp(request.param), link=link, **SMALL)


def test_it_certifies_and_the_promise_holds_on_other_samples(result):
    certificate, unseen = result.certificate, host.evaluate(result.run)
    assert certificate.certified and certificate.link in NAMES
    assert unseen.loss < 0.2 and unseen.set_size < 1.2
    is_label = certificate.link == "label"
    assert ("The sensor ran both networks for 12 steps" in certificate.conditions["Receiver"]) == is_label
    if is_label:  # One step of data, after the start-up, the wait and the pilots.
        assert unseen.energy == pytest.approx(2 + 0.4 + 1.25 + 1, abs=0.2)
        assert Run(result.run).read_arrays("batches/000-00000.npz")["chips"].shape[2] == 608 + 32


def test_it_resumes_to_the_same_certificate(result, tmp_path):
    run = shutil.copytree(result.run, tmp_path / "run")
    shutil.rmtree(run / "tables")
    for name in ("certificate.json", "batches/000-00000.npz"):
        (run / name).unlink()
    assert timeless(host.resume(run).certificate) == timeless(result.certificate)


def test_a_comparison_with_the_label_link_says_what_its_energy_leaves_out(result, finished):
    runs = [Finished.open(own.run) for own in (finished, result)]
    warnings = " ".join(unfairness(runs, differences(runs)))
    assert ("sensor runs the decoder" in warnings) == (result.certificate.link == "label")
    assert "different units" not in warnings


def test_a_comparison_warns_of_steps_that_are_longer_on_air(finished, tmp_path):
    link = {"name": "ofdm-digital", "prefix_chips": 24, "packet_steps": 12}
    runs = [Finished.open(own.run) for own in (finished, host.calibrate(out=tmp_path, link=link, **SMALL))]
    assert "different times on air" in " ".join(unfairness(runs, differences(runs)))


@pytest.mark.parametrize("apart", [False, True], ids=["run", "send and listen"])
def test_it_runs_on_a_stream(result, apart, tmp_path):
    digits, rng = Digits("Test"), np.random.default_rng(0)
    chosen, onsets = rng.choice(len(digits.labels), 6), 700_000 + 901_234 * np.arange(6)
    events, sigmf = on_background(digits, chosen, onsets, 6_000_000, rng), tmp_path / "sent"
    if apart:
        host.send(result.run, events, sigmf=sigmf)
    answers = list(host.listen(result.run, sigmf=sigmf) if apart else host.run(result.run, events))
    assert len(answers) == 6
    assert (
        sum(str(label) in own.classes for label, own in zip(digits.labels[chosen], answers, strict=True)) >= 4
    )


@pytest.mark.libiio
@pytest.mark.parametrize("name", NAMES)
def test_two_virtual_plutos_read_it_with_a_margin(name):
    checkup = host.doctor("two-plutos-antennas", radio="virtual-pluto", link=name, npu="native")
    assert checkup.ok and checkup.margin_db > 6


def test_the_label_links_sensor_pays_for_the_decoder_and_sends_for_less_time():
    def ledger(name):
        link = Link.of(load_model("nmnist"), LinkSettings(name=name, packet_steps=10))
        return Costs(link, Thresholds(packet=10)).ledger(Power(), Rates(1, 1, 2 + 1.25 + 10, 0))

    split, label = ledger("standalone"), ledger("label")
    assert label.sensor.items["decoder"] == pytest.approx(split.receiver.items["decoder"])
    assert label.receiver.items["decoder"] == 0 and "decoder" not in split.sensor.items
    saved = split.sensor.items["pulses"] - label.sensor.items["pulses"]
    assert saved == pytest.approx(9 * 24e-6 * Power().transmitter_watts)


def test_graded_spikes_take_their_bits_and_binary_ones_refuse_more():
    model = load_model("nmnist")
    with pytest.raises(InputError, match=r"spike_bits = 8, and this model's spikes have only 1. Remove it"):
        Link.of(model, LinkSettings(name="ofdm-digital", spike_bits=8))
    shape = model.shape.model_copy(update={"graded": True})
    graded = replace(model, header=model.header.model_copy(update={"architecture": shape}))
    links = [Link.of(graded, LinkSettings(name="ofdm-digital", spike_bits=bits)) for bits in (None, 8)]
    assert [(own.modulator.payload.bits, own.demodulator.step_chips()) for own in links] == [(4, 40), (8, 64)]


@pytest.mark.parametrize(
    ("link", "message"),
    [
        ({"name": "ofdm-analog", "spike_bits": 2}, 'no spike_bits. Remove it, or set name = "ofdm-digital"'),
        (
            {"name": "standalone", "prefix_chips": 16},
            'no prefix_chips. Remove it, or set name = "ofdm-analog"',
        ),
        ({"name": "ofdm-digital", "spike_bits": 9}, "spike_bits"),
    ],
)
def test_a_setting_that_the_link_does_not_have_is_refused(link, message):
    with pytest.raises(InputError, match=message):
        load_config(None, {"link": link})
