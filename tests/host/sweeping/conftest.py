import pytest

import host

BENCH = 'radio = "sim"\nsamples = 120\ntwin_samples = 60\nshortlist = 2\nalpha = 0.2\n'
BENCH += "promise = { each_class = false, margin_db = 0, phantoms = false }\n"
GRID = "[sweep]\nchannel.snr_db = [6, 10]\ngamma = [10, 30]\n"


def sweep_file(folder, text):
    (folder / "grid.toml").write_text(BENCH + text)
    return folder / "grid.toml"


def after_points(count, act):
    """A `Track` that calls `act` once this many points have finished."""

    def track(items, total, description):
        if description == "Points" and count == 0:
            act()
        for number, item in enumerate(items, 1):
            yield item
            if description == "Points" and number == count:
                act()

    return track


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    """`GRID`, undisturbed, on one worker."""
    folder = tmp_path_factory.mktemp("swept")
    return host.sweep(sweep_file(folder, GRID), out=folder / "out", workers=1)
