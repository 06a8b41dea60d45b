"""A simulated reviewer, who answers from the labels."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet
from sklearn.metrics import adjusted_rand_score

ROUNDS = 5


class Reviewer:
    def __init__(self, result, errors=0.0, seed=0):
        photos = pd.concat([result.queries.table, result.gallery.table])
        self.names = dict(zip(photos["id"], photos["identity"], strict=True))
        self.errors, self.random = errors, np.random.default_rng(seed)

    def is_same(self, one, other):
        return (self.names[one] == self.names[other]) != (self.random.random() < self.errors)


def with_questions(result, errors=0.0):
    """Answers, ARI and the count, before and after each round. It is one answer a query in all."""
    reviewer, asked = Reviewer(result, errors), result.questions[:0]
    rows = [(0, result.metrics["ari"], result.census["individuals"])]
    for share in np.array_split(np.arange(len(result.queries)), ROUNDS):
        more = result.questions[: len(share)]
        same = map(reviewer.is_same, more["query_id"], more["other_id"])
        asked = pd.concat([asked, more.assign(same=["yes" if one else "no" for one in same])])
        result = result.answered(asked)
        rows.append((len(asked), result.metrics["ari"], result.census["individuals"]))
    return pd.DataFrame(rows, columns=["answers", "ari", "count"])


def down_the_lists(result, errors=0.0, most=20):
    """The peer: each query's best candidates in order, until one is right.

    Its candidates are the gallery's and the other queries, with one photo of each animal so far.
    A query that has not been reached keeps the answer of `identify`.
    """
    reviewer, (part,) = Reviewer(result, errors), result.species_runs
    evidence, truth = part.method.evidence, result.queries.table["identity"].to_numpy()
    ids = np.append(result.queries.table["id"], result.gallery.table["id"])[part.rows]
    count, guesses = (
        evidence.queries,
        result.to_frame()["identity"].to_numpy()[part.rows[: evidence.queries]],
    )
    names = part.names["identity"][evidence.individuals].tolist()
    animal, pairs = [*range(count), *names], evidence.pairs[:, evidence.is_comparable]
    sets, answers, rows = DisjointSet({*animal, *guesses}), 0, []
    for query in range(count + 1):
        if query % max(count // 50, 1) == 0 or query == count:
            rows.append((answers, *_so_far(sets, query, guesses, truth[part.rows[:count]])))
        tried = {sets[animal[query]]} if query < count else set()
        for other in pairs[:, (pairs == query).any(axis=0) & (query < count)].sum(axis=0) - query:
            if sets[animal[other]] not in tried and len(tried) <= most:
                tried.add(sets[animal[other]])
                answers += 1
                if reviewer.is_same(ids[query], ids[other]):
                    sets.merge(query, animal[other])
                    break
    return pd.DataFrame(rows, columns=["answers", "ari", "count"])


def _so_far(sets, reached, guesses, truth):
    """A guessed name goes to the animal that most of its reviewed photos turned out to be."""
    found = pd.Series([str(sets[query]) for query in range(reached)], dtype=object)
    meant = found.groupby(guesses[:reached]).agg(lambda names: names.mode()[0])
    labels = [*found, *(meant.get(name, str(sets[name])) for name in guesses[reached:])]
    return adjusted_rand_score(truth, labels), len(set(labels))


WAYS = {"questions.csv": with_questions, "down the lists": down_the_lists}


def answers_for(curve, ari):
    """How many it takes to reach this ARI and stay there, or infinity."""
    stays = curve["ari"][::-1].cummin()[::-1] >= ari
    return curve["answers"][stays].min() if stays.any() else np.inf


def plot(curves, truth, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for axes, column in zip(figure.subplots(1, 2), ("ari", "count"), strict=True):
        for name, curve in curves.items():
            axes.plot(curve["answers"], curve[column], label=name)
        axes.set(xlabel="Answers", ylabel="ARI" if column == "ari" else "Animals")
    axes.axhline(truth, color="black", linestyle=":", label="truth")
    axes.legend()
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path)
