"""Whatever the arguments, a kernel answers or raises."""

from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse

from wildmatch import InputError, _core, ops

EDGES = st.sampled_from([-(2**63), -1, 0, 1, 2, 3, 2**31 - 1, 2**31, 2**64, 0.5, np.nan, "1", None])
NUMBERS = st.integers(1, 4) | EDGES
TYPES = st.sampled_from(["f2", "f4", ">f4", "f8", "i1", "i8", "u8", "?", "c8", "U1"])
ANY = arrays.arrays(TYPES, arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3))
SQUARE = st.integers(0, 5).flatmap(lambda size: arrays.arrays(TYPES, (size, size)))
CPU = {"backend": "cpu"}


def indices(size, dtype=np.int64):
    return arrays.arrays(dtype, size, elements=st.integers(-2, 9))


@settings(max_examples=150)
@given(SQUARE | ANY, st.booleans(), NUMBERS, NUMBERS, NUMBERS)
def test_graph_operations(matrix, symmetric, a, b, c):
    if symmetric and matrix.ndim == 2 and len(matrix) == len(matrix.T):
        matrix = np.where(np.tri(len(matrix), dtype=bool), matrix, matrix.T)
    for operation, arguments in [
        (ops.rerank, (a, b, 0.3, c)),
        (ops.rerank, (2, 2, a)),
        (ops.mutual_graph, (a, b)),
        (ops.k_core, (a,)),
        (ops.chinese_whispers, (a, b)),
    ]:
        with suppress(InputError), np.errstate(all="ignore"):
            assert operation(matrix, *arguments, **CPU).shape[0] == len(matrix)


@settings(max_examples=100)
@given(indices(5), indices(6, np.int32), arrays.arrays("f4", 6), st.booleans())
def test_broken_rows_given_to_the_extension_itself(starts, columns, values, plausible):
    if plausible:
        starts, columns = np.sort(np.append(0, starts[1:].clip(0, 6))), columns % 4
    for call in (
        lambda rows: _core.rerank(rows, 2, 2, 0.3, 2, 2),
        lambda rows: _core.mutual_graph(rows, 0, 1, 2),
        lambda rows: _core.k_core(rows, 1, 2),
    ):
        with suppress(ValueError):
            assert len(call((starts, columns, values)))
    matrix = sparse.csr_array((4, 4))
    matrix.indptr, matrix.indices, matrix.data = starts, columns, values
    with suppress(InputError):
        assert len(ops.chinese_whispers(matrix, **CPU)) == 4


@settings(max_examples=150)
@given(st.data())
def test_packing_and_scoring(data):
    def mostly(right):
        return data.draw(st.one_of(right, right, right, ANY))

    def floats(*shape):
        return mostly(arrays.arrays("f4", shape, elements=st.floats(0, 2.0**100, width=32)))

    with suppress(InputError), np.errstate(all="ignore"):
        bank = ops.pack([floats(3, 2)] * 9, [floats(3, 2)] * 9, [floats(3)] * 9, floats(2))
        pairs, budgets = mostly(indices((9, 2)).map(lambda a: a.clip(-1, 8))), [data.draw(NUMBERS)]
        (scores,) = ops.score_pairs(
            bank, bank, pairs, "support", mostly(indices(9)), budgets, **CPU
        )
        assert scores.shape == (9, *budgets)


@given(indices((3, 3)), st.sampled_from([-128, 110, 127]))
def test_a_forged_bank(spans, value):
    bank = ops.pack([np.ones((9, 64))], [np.zeros((9, 2))])
    bank[0].descriptors[:] = value
    spans[:, 0] = spans[:, 0].clip(-1, 1) * (spans[0, 1] > 6)
    forged = ops.Bank(bank.segments, spans // [1, 2, 2], bank.dimensions)
    with suppress(ValueError):
        assert ops.score_pairs(forged, forged, [[0, 1, 2]] * 3, **CPU).shape == (3, 3)
