"""The standalone link in whole runs."""

import numpy as np
import pytest
import sigmf

import host
from drivers.framing import down_convert
from host.bench_file import load_config
from host.runs.run import Run
from testbed.errors import InputError
from testbed.link.standalone.parts import EnvelopeDetector
from testbed.links import Link
from testbed.parts import StopRule
from testbed.thresholds import Threshold
from tests.host.conftest import QUICK

STANDALONE = QUICK | {"radio": "loopback"}


@pytest.fixture(scope="module")
def looped(tmp_path_factory):
    return host.calibrate(out=tmp_path_factory.mktemp("standalone"), **STANDALONE)


def test_it_certifies_on_loopback_with_start_up_counted(looped):
    certificate = looped.certificate
    assert certificate.certified and certificate.link == "standalone"
    assert 2 + 40 / 32 + 1 < certificate.measured.energy < 9
    assert certificate.measured.set_size < 1.2
    assert "It found timing, carrier and level" in certificate.conditions["Receiver"]


def test_the_same_thresholds_hold_twenty_decibels_up(looped):
    nominal, loud = (host.evaluate(looped.run, attenuate=decibels) for decibels in (0, -20))
    assert loud.loss <= nominal.loss + 0.01 and loud.energy <= nominal.energy
    assert loud.wake_ups["on_time"] + loud.wake_ups["not_sent"] > 0.995


def test_only_the_steps_that_a_candidate_reads_go_on_air(looped):
    run = Run(looped.run)
    plan, chips = run.plan(), run.read_arrays("batches/000-00000.npz")["chips"]
    assert plan.packet_steps == max(own["packet"] for own in plan.candidates)
    assert chips.dtype == np.int16 and chips.shape[1:] == (1, 608 + 32 * plan.packet_steps, 2)
    assert plan.budget.airtime_seconds == pytest.approx(600 * 3 * (chips.shape[2] + 240) / 4e6, rel=0.01)


def test_the_report_draws_the_packet(looped, tmp_path):
    host.report(looped.run, tmp_path, format="svg")
    table = np.genfromtxt(tmp_path / "packet.csv", delimiter=",", names=True)
    peak, on = np.nanargmax(table["detector"]), np.flatnonzero(table["receiver_on"] == 1)
    assert table["detector"][peak] > looped.certificate.thresholds.wake
    assert on[0] == peak + 5 and len(on) == on[-1] - on[0] + 1
    assert table["density_db"][table["mhz"] < 0].max() < -40


def test_the_doctor_finds_a_margin_that_follows_the_snr():
    checkups = [host.doctor(link="standalone", npu="native", channel="none", snr=snr) for snr in (14, 8, 0)]
    assert checkups[0].margin_db - checkups[1].margin_db == pytest.approx(6, abs=1)
    assert [checkup.ok for checkup in checkups] == [True, True, False]
    assert "no margin" in checkups[2].checks[-1].finding


def test_the_link_and_the_radio_run_at_one_rate():
    def rates(**settings):
        config = load_config(None, {"link": "standalone", "radio": "pluto"} | settings)
        return config.link.sample_rate, config.pluto.sample_rate

    assert rates() == (4e6, 4e6)
    assert rates(pluto={"sample_rate": "12 MS/s"}) == (12e6, 12e6)
    assert rates(link={"name": "standalone", "sample_rate": 5e6}) == (5e6, 5e6)
    assert rates(link="ideal")[1] == 12e6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"link": {"name": "standalone", "wake_steps": 8}},
            'no wake_steps. Remove it, or set name = "ideal"',
        ),
        ({"link": {"name": "ideal", "run_chips": 32}}, 'no run_chips. Remove it, or set name = "standalone"'),
        ({"link": {"name": "standalone", "wake_address": 16}}, "has 16 addresses"),
        (
            {"link": "standalone", "radio": "pluto", "pluto": {"frequency_hz": "5.8 GHz"}},
            r"Raise sample_rate to 8.3e6, or.* ppm = 24",
        ),
    ],
)
def test_settings_that_the_link_cannot_meet_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        load_config(None, settings)


def test_a_setting_that_only_the_ideal_link_has_chooses_it():
    assert load_config(None, {"link": {"wake_steps": 8}}).link.name == "ideal"


class AfterThreeSteps(StopRule):
    def thresholds(self):
        return [Threshold("steps", [3], "steps that are read")]

    def measure(self, spikes, state):
        heard = (state or 0) + 1 + np.arange(spikes.shape[1])
        return np.tile(heard, (len(spikes), 1)), heard[-1]


class EveryOtherTick(EnvelopeDetector):
    def measure(self, chips, state):
        trace, state = super().measure(chips, state)
        return np.maximum(trace[:, ::2], trace[:, 1::2]), state


def test_a_users_stop_rule_and_coarser_detector_work_on_the_stored_packets(looped, tmp_path):
    parts = {"stop_rule": AfterThreeSteps(), "wake_up": EveryOtherTick()}
    certificate = host.explore(looped.run, out=tmp_path, parts=parts, alpha=0.2).certificate
    assert certificate.certified and certificate.thresholds.steps == 3
    assert max(own.thresholds.packet for own in certificate.tested) <= Run(looped.run).plan().packet_steps
    assert certificate.measured.energy < 7 and (tmp_path / "report.html").exists()


@pytest.mark.parametrize("radio", ["loopback", pytest.param("virtual-pluto", marks=pytest.mark.libiio)])
def test_exported_samples_hold_the_packets_where_they_say(radio, tmp_path):
    small = QUICK | {"radio": radio, "samples": 90, "twin_samples": 50, "alpha": 0.3, "shortlist": 2}
    run = Run(host.calibrate(out=tmp_path / "run", keep_iq=True, **small).run)
    recording = sigmf.fromfile(host.export_sigmf(run.path, tmp_path / "iq").meta, autoscale=False)
    assert recording.get_global_field("core:sample_rate") == 4e6
    link, notes = Link.of(run.model(), run.config().link), recording.get_annotations()
    starts = run.read_arrays("batches/000-00000.npz")["starts"]
    for note in notes[:10]:
        samples = recording.read_samples(note["core:sample_start"], note["core:sample_count"]) / 2048
        trace, _ = link.wake_up.measure(link.demodulator.digitise(down_convert(samples)[None]), None)
        assert link.wake_up.fires(trace, wake=0.641).sum() == (starts[note["neurocomm:frame"]] < 60)
