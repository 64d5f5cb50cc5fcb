"""A run made with torch modules."""

import copy
import os
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import host
from testbed.errors import InputError
from tests.host.conftest import ONE_PROMISE, run_testbed

torch = pytest.importorskip("torch", reason="needs torch: uv sync --extra train")
pytest.importorskip("snntorch", reason="needs snnTorch: uv sync --group bench")

EXAMPLE = Path(__file__).parents[2] / "examples/snntorch_modules.py"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The example's variables, once it has run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("example"))
        variables = runpy.run_path(str(EXAMPLE))
        return variables | {"folder": variables["run"].run.resolve()}


def made_again(example, **changed):
    settings = {"call": "hidden", "architecture": example["sensor"], "trained_on": example["samples"](0, 600)}
    modules = {name: example[name] for name in ("encoder", "decoder")}
    return host.torch_model(**modules | settings | changed)


def test_the_example_certifies_and_keeps_its_promise(example):
    certificate = example["run"].certificate
    assert certificate.certified and certificate.npu == "torch" and "Sequential" in certificate.scope
    assert example["unseen"].loss <= 0.1 and example["unseen"].set_size < 1.3


def test_report_and_another_alpha_need_neither_the_modules_nor_torch(example, tmp_path):
    run = shutil.copytree(example["folder"], tmp_path / "run")
    for report in run.glob("*.html"):
        report.unlink()
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(EXAMPLE.parents[1])])}
    again = run_testbed("calibrate", "--resume", run, "--alpha", 0.2, env=environment)
    assert again.returncode == 0 and len(list(run.glob("*.html"))) == 1, again.stderr
    assert "could not be drawn" not in again.stderr


def test_what_runs_the_modules_needs_the_same_ones_again(example):
    run, data = example["folder"], example["samples"](2_100, 2_600)
    assert host.evaluate(run, model=made_again(example), data=data) == example["unseen"]
    with pytest.raises(InputError, match="never stores or loads code"):
        host.evaluate(run, data=data)
    other = copy.deepcopy(made_again(example).modules.decoder._module)
    other[0].weight.data[0, 0] += 0.01
    for command in (host.evaluate, host.resume, host.monitor):
        with pytest.raises(InputError, match="not the run's"):
            command(run, model=made_again(example, decoder=other), data=data)


def test_a_planned_run_resumes_with_the_modules_and_is_monitored(example, tmp_path):
    run, model, data = tmp_path / "run", example["model"], example["samples"](600, 1_000)
    host.calibrate(
        model=model, data=data, out=run, plan_only=True, alpha=0.3, shortlist=2, promise=ONE_PROMISE
    )
    with pytest.raises(InputError, match="never stores or loads code"):
        host.resume(run, data=data)
    assert host.resume(run, model=made_again(example), data=data).certificate.certified
    assert host.monitor(run, model=model, data=example["samples"](2_100, 2_300), frames=100).frames == 100


def test_modules_answer_a_stream_whose_status_has_no_battery(example):
    ((events, label),) = example["samples"](2_100, 2_101)
    steps, channels = (example["rng"].random((600, 32)) < 0.02).nonzero()
    times, channels = np.append(1_000 * steps, events["t"] + 300_000), np.append(channels, events["x"])
    order = times.argsort()
    stream = host.run(example["folder"], {"t": times[order], "x": channels[order]}, model=example["model"])
    assert any(str(label) in answer.classes for answer in stream) and stream.status.battery is None


@pytest.mark.parametrize(
    "command",
    [
        lambda model, data, out: host.calibrate(model=model, data=data, out=out, npu="lava"),
        lambda model, data, out: host.export_nir(model, out),
    ],
)
def test_what_needs_a_graph_says_so(example, tmp_path, command):
    with pytest.raises(InputError, match="torch modules"):
        command(example["model"], example["samples"](600, 1_000), tmp_path / "out")


def test_modules_are_checked_on_the_users_samples_too(example, tmp_path):
    class PeeksAtTones(torch.nn.Module):
        """Looks ahead only where a channel is far more active than the others, as in no random frame."""

        def forward(self, x):
            x = x.flatten(2)
            rates = x.mean(0)
            tone = (rates.amax(1) > 0.45) & (rates.median(1).values < 0.05)
            return torch.where(tone[:, None], x.flip(0), x)[..., :4]

    class Passing(torch.nn.Module):
        def forward(self, x):
            return x

    model = made_again(example, encoder=PeeksAtTones(), decoder=Passing(), call="sequence")
    with pytest.raises(InputError, match="not causal"):
        host.calibrate(model=model, data=example["samples"](600, 2_100), out=tmp_path / "run")


def test_graded_spikes_cross_the_air(example, tmp_path):
    class Bands(torch.nn.Module):
        def forward(self, x, state):
            return x.reshape(-1, 4, 8).sum(2), state

    class Loudest(torch.nn.Module):
        def forward(self, x, state):
            return x, state

    model = made_again(example, encoder=Bands(), decoder=Loudest(), call="state", largest_spike=4)
    run = host.calibrate(
        model=model, data=example["samples"](600, 1_200), out=tmp_path / "run", alpha=0.3, promise=ONE_PROMISE
    )
    assert run.certificate.certified and run.certificate.measured.set_size < 1.5
