"""The 8-bit layers, against torch's in float64."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from wildmatch import _core
from wildmatch.ops import layers

WIDTH, EPSILON = 128, 1e-6
COUNTS = 1, 5, 6, 65, 130
SHAPES = (3 * WIDTH, WIDTH), (WIDTH, WIDTH), (256, WIDTH), (WIDTH, 256)


@pytest.fixture(params=[*_core.instruction_sets(), None])
def any_kernel(request, monkeypatch):
    monkeypatch.setattr(layers, "_instruction_set", lambda: request.param)


def drawn(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def weights(seed):
    return [(drawn(seed + n, *s) / s[1] ** 0.5, drawn(n, s[0]) / 4) for n, s in enumerate(SHAPES)]


def rounded(seed):
    return layers.Block(*(layers.Linear.of(*pair) for pair in weights(seed)))


def exact(*arrays):
    return [torch.from_numpy(one).double() for one in arrays]


def attended(*parts):
    heads = (one.unflatten(1, (-1, 64)).transpose(0, 1) for one in parts)
    return functional.scaled_dot_product_attention(*heads).transpose(0, 1).flatten(1)


def error(found, wanted):
    """Of the worst row, as a share of its length."""
    return ((torch.from_numpy(found) - wanted).norm(dim=1) / wanted.norm(dim=1)).max()


@pytest.mark.usefixtures("any_kernel")
@pytest.mark.parametrize("count", COUNTS)
def test_linear(count):
    rows = drawn(0, count, 256) * np.float32(10) ** drawn(1, count, 1)
    rows[0] = 3  # It has no range to divide into levels.
    pair = weights(2)[3]
    assert error(layers.Linear.of(*pair)(rows), functional.linear(*exact(rows, *pair))) < 0.02


@pytest.mark.usefixtures("any_kernel")
def test_the_largest_products_do_not_saturate():
    rows = np.ones((1, 4096), np.float32)
    rows[0, 0] = 0
    signs = np.repeat(np.float32([1, -1]), 32)
    layer = layers.Linear.of(np.outer(signs, np.ones(4096, np.float32)), np.zeros(64))
    np.testing.assert_allclose(layer(rows)[0], 4095 * signs, rtol=1e-4)


@pytest.mark.usefixtures("any_kernel")
@pytest.mark.parametrize("count", COUNTS)
def test_attention(count):
    parts = drawn(0, 17, WIDTH), drawn(1, count, WIDTH) + 2, drawn(2, count, WIDTH)
    assert error(layers.attend(*parts), attended(*exact(*parts))) < 0.06


@pytest.mark.usefixtures("any_kernel")
@pytest.mark.parametrize("count", COUNTS)
def test_blocks(count):
    given = drawn(0, count, WIDTH)
    tokens, projected = layers.transform(given, [rounded(10), rounded(20)], EPSILON)
    (wanted,) = exact(given)
    for seed in (10, 20):
        first, second, widen, narrow = (exact(*pair) for pair in weights(seed))
        parts = functional.linear(functional.layer_norm(wanted, [WIDTH]), *first)
        wanted = wanted + functional.linear(attended(*parts.chunk(3, 1)), *second)
        wide = functional.linear(functional.layer_norm(wanted, [WIDTH]), *widen)
        wanted = wanted + functional.linear(functional.gelu(wide), *narrow)
    assert max(error(tokens, wanted), error(projected, parts)) < 0.04


def test_every_instruction_set_gives_the_same_bits():
    block = [layer.arrays for layer in rounded(1)]
    found = {
        _core.transform(drawn(0, 101, WIDTH), [block] * 3, EPSILON, name)[0].tobytes()
        for name in _core.instruction_sets()
    }
    assert len(found) == 1


@pytest.mark.parametrize("shape", [(0, WIDTH), (3, 64), (3, 100), (WIDTH,), (2, 2, WIDTH)])
def test_rows_that_do_not_fit_are_refused(shape):
    rows, good = np.zeros(shape, np.float32), drawn(0, 4, WIDTH)
    block = [layer.arrays for layer in rounded(1)]
    for call, arguments in [
        (_core.linear, (rows, block[0])),
        (_core.attend, (good, rows, good)),
        (_core.transform, (rows, [block], EPSILON)),
        (_core.transform, (good, [block[::-1]], EPSILON)),
    ]:
        with pytest.raises(ValueError, match=r"fit|multiple"):
            call(*arguments, "portable")


@given(st.floats(width=32), st.sampled_from(_core.instruction_sets()))
def test_no_value_crashes_a_kernel(value, name):
    rows = drawn(0, 7, WIDTH)
    rows[::2, ::3] = value
    block = [layer.arrays for layer in rounded(1)]
    assert _core.transform(rows, [block], EPSILON, name)[0].shape == rows.shape
