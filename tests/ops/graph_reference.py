"""The graph operations as the papers state them, on dense arrays."""

import math
from fractions import Fraction

import numpy as np

from wildmatch.ops.numba_graph import sweep_order


def rerank(similarity, k1, k2, lam):
    size = len(similarity)
    distance = 1 - np.asarray(similarity, float)
    np.fill_diagonal(distance, 0)
    order = np.argsort(distance, axis=1, kind="stable")[:, : max(k1, k2) + 1]
    lists = [[i, *(j for j in order[i] if j != i and distance[i, j] < 1)] for i in range(size)]

    def reciprocal(i, k):
        return {j for j in lists[i][: k + 1] if i in lists[j][: k + 1]}

    vectors = np.zeros((size, size))
    for i in range(size):
        own = reciprocal(i, k1)
        others = (reciprocal(j, math.ceil(k1 / 2)) for j in own)
        members = list(own.union(*(r for r in others if 3 * len(r & own) > 2 * len(r))))
        vectors[i, members] = np.exp(-distance[i, members]) / np.exp(-distance[i, members]).sum()
    vectors = np.array([vectors[lists[i][:k2]].mean(axis=0) for i in range(size)])
    overlap = np.array([np.minimum(v[v > 0], vectors[:, v > 0]).sum(axis=1) for v in vectors])
    return 1 - ((1 - lam) * (1 - overlap / (2 - overlap)) + lam * distance)


def mutual_graph(similarity, threshold, neighbours):
    edges = np.where(similarity >= threshold, similarity, 0)
    np.fill_diagonal(edges, 0)
    for row in edges if neighbours else []:
        row[np.argsort(-row, kind="stable")[neighbours:]] = 0
    return np.where((edges > 0) & (edges.T > 0), (edges + edges.T) / 2, 0)


def k_core(graph, k):
    linked = (graph != 0) & ~np.eye(len(graph), dtype=bool)
    alive = np.ones(len(graph), bool)
    for _ in graph:
        alive &= linked[:, alive].sum(axis=1) >= k
    return alive


def chinese_whispers(graph, iterations, seed):
    labels = list(range(len(graph)))
    for sweep in range(iterations):
        for node in sweep_order(len(graph), seed, sweep):
            totals = {}
            for other in set(np.flatnonzero(graph[node])) - {node}:
                weight = Fraction(float(graph[node, other]))
                totals[labels[other]] = totals.get(labels[other], 0) + weight
            labels[node] = max(sorted(totals), key=totals.get, default=labels[node])
    return [list(dict.fromkeys(labels)).index(label) for label in labels]
