"""The scores as docs/methods.md states them, slowly."""

import math

import numpy as np

SCALE = 110**2


def mutual_matches(similarity):
    matches = {}
    for i, row in enumerate(similarity if similarity.size else []):
        j = row.argmax()
        if row[j] == similarity[:, j].max():
            matches.setdefault(j, i)
    return [(i, j) for j, i in matches.items()]


def support(query, photo, similarity, baseline):
    matches = [
        (query.keypoints[i].astype(float), photo.keypoints[j].astype(float), weight)
        for i, j in mutual_matches(similarity)
        if (weight := (similarity[i, j] - baseline[i]) * query.weights[i] * photo.weights[j]) > 0
    ]
    score = 0
    for start_a, end_a, weight_a in matches:
        for start_b, end_b, weight_b in matches:
            r = math.dist(start_a, start_b)
            drift = math.dist(end_a - start_a, end_b - start_b)
            if 6 <= r <= 120 and drift <= math.sqrt((0.25 * r) ** 2 + 16):
                score += weight_a * weight_b
    return score


def score_pairs(queries, gallery, candidates, method, groups):
    scores = np.zeros(candidates.shape)
    for q, row in enumerate(candidates):
        query = queries[q]
        similarities = {
            c: query.descriptors.astype(int) @ gallery[c].descriptors.astype(int).T / SCALE
            for c in row
            if c >= 0
        }
        best = {}
        for c, similarity in similarities.items():
            if similarity.size:
                best[groups[c]] = np.maximum(best.get(groups[c], -np.inf), similarity.max(axis=1))
        if len(best) >= 5:
            baseline = np.sort(list(best.values()), axis=0)[-5]
        else:
            baseline = np.full(len(query.weights), 0.5)
        for place, c in enumerate(row):
            if c >= 0 and method == "mutual":
                scores[q, place] = len(mutual_matches(similarities[c]))
            elif c >= 0:
                scores[q, place] = support(query, gallery[c], similarities[c], baseline)
    return scores
