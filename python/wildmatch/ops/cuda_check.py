"""Before a GPU is trusted, each operation must give the processor's answer on a small input."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from wildmatch.ops import cuda, cuda_scoring
from wildmatch.ops.bank import pack
from wildmatch.ops.matrices import Rows
from wildmatch.ops.scoring import score_pairs

_GRAPH_OPERATIONS = {
    "rerank": (6, 3, 0.3, 8),
    "mutual_graph": (0.2, 5),
    "k_core": (5,),
    "chinese_whispers": (20, 1),
}


def disagreement(device: int, host: Any, host_name: str) -> str | None:
    """What went wrong, if anything. `host` has the graph kernels of the back end `host_name`."""
    gpu = cuda.Gpu(cuda.Place(device))
    checks: dict[str, Callable[[], bool]] = {"score_pairs": lambda: _scores_agree(gpu, host_name)}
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


def _scores_agree(gpu: cuda.Gpu, host_name: str) -> bool:
    random, counts = np.random.default_rng(0), (75, 45, 9, 3, 0, 12, 17)
    candidates, groups = np.array([[1, 2, 3, -1, 4, 5, 6]]), np.arange(len(counts))
    found, expected = [], []
    for dimensions in (48, 128, 208):  # Each has a kernel of its own.
        coat, places = random.normal(size=(75, dimensions)), random.uniform(0, 99, (75, 2))
        noisy = [coat[:n] + random.normal(0, 0.5, (n, dimensions)) for n in counts]
        bank = pack(noisy, [places[:n] for n in counts])
        found += cuda_scoring.score_pairs(gpu, bank.take([0]), bank, candidates, groups, False, [7])
        expected.append(score_pairs(bank.take([0]), bank, candidates, backend=host_name))
    return _agree(found, expected)


def _graphs_agree(gpu: cuda.Gpu, host: Any, name: str) -> bool:
    random = np.random.default_rng(0)
    weights = random.random((300, 300)) * (random.random((300, 300)) < 0.013)
    rows = Rows.of(sparse.csr_array(np.maximum(weights, weights.T)))
    lent = tuple(gpu.array(part, part.dtype) for part in rows)
    found = getattr(cuda.extension(), name)(lent, *_GRAPH_OPERATIONS[name], gpu.place)
    expected = getattr(host, name)(rows, *_GRAPH_OPERATIONS[name], 1)
    if isinstance(expected, np.ndarray):
        found, expected = [found], [expected]
    return _agree([gpu.for_caller(part, None) for part in found], expected)
