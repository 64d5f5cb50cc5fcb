import numpy as np
import pytest

from testbed.networks.products import add_product, add_rows, in_bands, pack, round_up
from testbed.networks.vectors import BAND, LANES

GUARD = 77


@pytest.mark.parametrize("seed", range(30))
def test_a_dense_product_is_numpys_and_stays_in_its_rows(seed):
    rng = np.random.default_rng(seed)
    rows, inputs, outputs = rng.integers([0, 1, 1], [30, 200, 70])
    weights = rng.integers(-128, 128, (inputs, outputs), np.int8)
    values = rng.integers(-(1 << 15), 1 << 15, (rows, round_up(inputs, 2)), np.int16)
    totals = np.full((rows + 9, round_up(outputs, LANES)), GUARD, np.int32)
    expected = totals.copy()
    expected[:rows, :outputs] += values[:, :inputs].astype(np.int32) @ weights

    add_product(totals, values, pack(weights, values.shape[1]))
    assert np.array_equal(totals, expected)


@pytest.mark.parametrize("weight", [None, -128, 127])
def test_a_sparse_product_is_numpys_however_many_inputs_are_active(weight):
    rng, counts = np.random.default_rng(0), [0, 1, 255, 256, 257, 0, 900]
    weights = rng.integers(-128, 128, (900, 300), np.int8)
    if weight:
        weights[:] = weight
    active = [rng.permutation(900)[:count].astype(np.uint16) for count in counts]
    bands = in_bands(weights)
    totals, edges = np.zeros((len(counts), len(bands) * BAND), np.int32), np.cumsum([0, *counts])

    for step, own in enumerate(totals):
        add_rows(own, bands, np.concatenate(active), edges[step], edges[step + 1])
    assert np.array_equal(totals[:, :300], [weights[own].sum(axis=0) for own in active])


def test_arrays_that_the_vectors_would_misread_are_refused():
    packed, totals = pack(np.ones((2, 1), np.int8), 2), np.zeros((2, LANES), np.int32)
    for values in (np.ones((2, 2), np.int32), np.ones((2, 4), np.int16)[:, ::2]):
        with pytest.raises(TypeError, match="C-contiguous"):
            add_product(totals, values, packed)
