import numpy as np
from scipy import sparse


def planted(size, edges_per_node, right_share=0.8):
    """A symmetric graph in shuffled order, and its true clusters. Wrong edges are weaker."""
    random = np.random.default_rng(0)
    ends = np.repeat(np.arange(size, dtype=np.int32), edges_per_node)
    right = random.random(len(ends), np.float32) < right_share
    others = random.integers(size, size=len(ends), dtype=np.int32)
    others = np.where(right, ends - ends % 20 + others % 20, others)
    weights = (random.random(len(ends), np.float32) + right) / 2
    names = random.permutation(size).astype(np.int32)
    graph = sparse.csr_array((weights, (names[ends], names[others])), (size, size))
    graph.data = graph.data.clip(max=1)
    graph = sparse.triu(graph.maximum(graph.T), 1)
    return (graph + graph.T).tocsr(), np.argsort(names) // 20
