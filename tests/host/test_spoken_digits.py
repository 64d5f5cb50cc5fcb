import host
from host.bench_file import load_config
from testbed.networks.model import SHIPPED, load_model
from tests.host.conftest import ONE_PROMISE
from tests.recordings import shared


def test_the_shipped_bench_is_how_the_model_was_trained():
    model, bench = load_model("spoken-digits"), load_config("spoken-digits", {})
    assert SHIPPED["spoken-digits"].stat().st_size < 2_000_000
    assert model.header.training["settings"].items() <= bench.training.model_dump(mode="json").items()
    assert all(
        getattr(model.shape, name) == getattr(bench.architecture, name)
        for name in bench.architecture.model_fields_set
    )
    assert load_config(None, {"model": "spoken-digits"}).link.model_dump() == bench.link.model_dump()


def test_it_reads_the_test_set_and_is_certified_on_the_data_as_distributed(tmp_path):
    settings = {"model": "spoken-digits", "data": shared("data/fsdd"), "npu": "native"}
    read = host.dry_run(channel="none", link={"name": "ideal"}, **settings)
    assert read.samples == 300 and read.accuracy >= 0.95
    result = host.calibrate(out=tmp_path, radio="sim", promise=ONE_PROMISE, **settings)
    assert result.plan.left_out["trained_on"] == 1_800
    assert result.certificate.certified and result.certificate.measured.set_size < 1.5
