"""Before a GPU is trusted, each operation must give the processor's answer on a small input."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from wildmatch.ops import cuda, cuda_scoring, host_scoring
from wildmatch.ops.bank import pack
from wildmatch.ops.graph_backends import Rows
from wildmatch.ops.hardware import Backend, graph_module, host_backend

_GRAPH_OPERATIONS = {
    "rerank": (6, 3, 0.3, 8),
    "mutual_graph": (0.2, 5),
    "k_core": (5,),
    "chinese_whispers": (20, 1),
}


def disagreement(device: int) -> str | None:
    """What went wrong, if anything."""
    gpu, host = cuda.Gpu(cuda.Place(device)), host_backend("auto", 1)
    checks: dict[str, Callable[[], bool]] = {"score_pairs": lambda: _scores_agree(gpu, host)}
    checks |= {name: partial(_graphs_agree, gpu, host, name) for name in _GRAPH_OPERATIONS}
    for name, check in checks.items():
        try:
            if not check():
                return f"its {name} disagrees with the processor's"
        except (RuntimeError, MemoryError) as error:
            return f"its {name} failed ({error})"
    return None


def _agree(found: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    return all(
        a.shape == b.shape and np.allclose(a, b, rtol=1e-5, atol=1e-7)
        for a, b in zip(found, expected, strict=True)
    )


def _scores_agree(gpu: cuda.Gpu, host: Backend) -> bool:
    random, counts = np.random.default_rng(0), (75, 45, 9, 3, 0, 12, 17)
    candidates, groups = np.array([[1, 2, 3, -1, 4, 5, 6]]), np.arange(len(counts))
    found, expected = [], []
    for dimensions in (48, 128, 208):  # Each has a kernel of its own.
        coat, places = random.normal(size=(75, dimensions)), random.uniform(0, 99, (75, 2))
        noisy = [coat[:n] + random.normal(0, 0.5, (n, dimensions)) for n in counts]
        bank = pack(noisy, [places[:n] for n in counts])
        arguments = bank.take([0]), bank, candidates, groups, False, [7]
        found += cuda_scoring.score_pairs(gpu, *arguments)
        expected += host_scoring.score_pairs(host, *arguments)
    return _agree(found, expected)


def _graphs_agree(gpu: cuda.Gpu, host: Backend, name: str) -> bool:
    random = np.random.default_rng(0)
    weights = random.random((300, 300)) * (random.random((300, 300)) < 0.013)
    rows = Rows.of(sparse.csr_array(np.maximum(weights, weights.T)))
    lent = tuple(gpu.array(part, part.dtype) for part in rows)
    found = getattr(cuda.extension(), name)(lent, *_GRAPH_OPERATIONS[name], gpu.place)
    expected = getattr(graph_module(host), name)(rows, *_GRAPH_OPERATIONS[name], 1)
    if isinstance(expected, np.ndarray):
        found, expected = [found], [expected]
    return _agree([gpu.for_caller(part, None) for part in found], expected)
