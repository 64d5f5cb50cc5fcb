from pathlib import Path

import pytest

import hw_configs
from host.bench_file import load_config
from host.config import Config
from testbed.errors import InputError

SHIPPED = sorted(Path(hw_configs.__file__).parent.glob("*.toml"))


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "bench.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(tmp_path / "bench.toml", options)

    return load


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_benches_are_found_by_name(path):
    assert load_config(path.stem, {}) == load_config(path, {})


def test_the_loopback_bench_shows_the_defaults():
    assert load_config("loopback", {}) == load_config(None, {})


def test_an_option_overrides_its_key_and_keeps_the_rest_of_the_table(load):
    config = load(
        'alpha = 0.2\ngamma = 5\n[channel]\nname = "tdl-b"\nsnr_db = 7',
        alpha=0.3,
        channel="TDL-E",
        gamma=None,
    )
    assert (config.alpha, config.gamma, config.channel.name, config.channel.snr_db) == (0.3, 5, "tdl-e", 7)


@pytest.mark.parametrize("name", ["tdl-a", "tdl-c", "none"])
def test_the_twin_follows_the_real_snr_but_not_the_real_profile(load, name):
    twin = load(f'[channel]\nname = "{name}"\nsnr_db = 4').twin_channel
    assert twin.name != name and twin.snr_db == 4


def test_the_method_chooses_the_receiver_unless_the_file_does(load):
    assert not load("", method="paper").link.combine_paths and load("").link.combine_paths
    assert load("link.wake_steps = 3").link.wake_steps == 3


def test_paths_are_relative_to_the_file(load, tmp_path):
    config = load('data = "mes données"\nchannel = "sub/../room.npz"')
    assert (config.data, config.channel.name) == (str(tmp_path / "mes données"), str(tmp_path / "room.npz"))


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load(b"\xef\xbb\xbfalpha = 0.2\r\n[link]\r\nwake_steps = 4\r\n") == load(
        "alpha = 0.2\nlink.wake_steps = 4"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("aplha = 0.1", "no setting aplha. The nearest is alpha"),
        ("snr_db = 3", "The nearest is channel.snr_db"),
        ("[link]\nwake_step = 3", "The nearest is link.wake_steps"),
        ("[channel]\nalpha = 0.1", "no setting channel.alpha. The nearest is alpha"),
        ("channel.paths = 0", "channel.paths should be greater than or equal to 1, but it is 0"),
        ("link.signal_steps = 61", "signal_steps must not exceed frame_steps"),
        ("link.frame_steps = 10_000_000", "link.frame_steps should be less than or equal to 1024"),
        ("link = 3", "link must be a table"),
        ("[[channel.neighbours]]\nper_second = 1", "channel.neighbours.address is missing"),
        ("alpha = 0,1", "line 1"),
        ("alpha = 0.1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_explained(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_a_twin_that_followed_the_channel_of_a_config_follows_the_options_too():
    assert load_config(Config(), {"snr": 0}).twin_channel.snr_db == 0
    assert load_config(Config(twin_channel={"snr_db": 3}), {"snr": 0}).twin_channel.snr_db == 3
