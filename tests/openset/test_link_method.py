"""Names, the count and the questions, on made-up scores."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from wildmatch.openset.answers import PairAnswers
from wildmatch.openset.evidence import LEFT, RIGHT, Evidence
from wildmatch.openset.lessons import lesson_of_names
from wildmatch.openset.link_fitting import Draw, fit_model
from wildmatch.openset.link_method import LinkMethod
from wildmatch.openset.linking import link_unaided
from wildmatch.openset.odds import LinkModel
from wildmatch.openset.other_species import are_of_other_species


def evidence_of(scores, queries, individuals=(), flanks=None):
    count = queries + len(individuals)
    scores = scores[:queries] - 99 * np.eye(count)[:queries]
    order = np.argsort(-scores, axis=1)[:, :-1]
    return Evidence.of(
        np.arange(queries),
        np.array(individuals, int),
        np.arange(count),
        np.zeros(count, int) if flanks is None else np.array(flanks),
        order,
        np.take_along_axis(scores, order, 1),
    )


def few(matches, queries, individuals=(), flanks=None):
    """`matches` has the strength of some pairs. The others do not match."""
    scores = np.full((queries + len(individuals),) * 2, -3.0)
    for pair, strength in matches.items():
        scores[pair] = scores[pair[::-1]] = strength
    return evidence_of(scores, queries, individuals, flanks)


def population(seed, missed=0.2):
    """45 animals, of which 30 are known. A share of the queries match their animal faintly."""
    random = np.random.default_rng(seed)
    asked, known = np.repeat(np.arange(45), 1 + random.poisson(3, 45)), np.repeat(range(30), 3)
    truth = np.append(asked, known)
    is_poor = (random.random(len(truth)) < missed) & (np.arange(len(truth)) < len(asked))
    right = np.where(is_poor[:, None] | is_poor, -1.5, 7) + random.normal(0, 1, (len(truth),) * 2)
    wrong = random.gumbel(-np.log(len(known)), 1, right.shape)
    return Draw(
        evidence_of(np.where(truth[:, None] == truth, right, wrong), len(asked), known), truth
    )


def identify(evidence, *said, new=(), model=None):
    pairs = np.array([one[:2] for one in said], int).reshape(-1, 2).T
    answers = PairAnswers(pairs, np.array([one[2] for one in said], str), np.array(new, int))
    return LinkMethod(evidence, model or LinkModel()).identify(answers)


def groups(found):
    return list(pd.factorize(found.assignments.clusters)[0])


def asked(found):
    return list(zip(found.questions["first"], found.questions["second"], strict=True))


@pytest.fixture(scope="module")
def model():
    return fit_model([population(seed) for seed in (100, 101)], LinkModel())


def test_the_interval_allows_for_missed_matches(model):
    results = [identify(population(seed).evidence, model=model) for seed in range(10)]
    low, high = np.quantile([one.count.individuals for one in results], [0.05, 0.95], axis=1)
    assert min(len(set(groups(one))) for one in results) > 55
    assert ((low <= 45) & (high >= 45)).sum() >= 8
    middles = [np.median(one.count.individuals) for one in results]
    assert np.mean(middles) == pytest.approx(45, rel=0.2)


@pytest.mark.parametrize(("errors", "least"), [(0, 0.9), (0.02, 0.8)])
def test_questions_settle_a_batch_and_are_not_repeated(model, errors, least):
    (evidence, truth), said, random = population(0), [], np.random.default_rng(0)
    before = found = identify(evidence, model=model)
    for _ in range(5):
        for one, other in asked(found)[: evidence.queries // 5]:
            is_same = (truth[one] == truth[other]) != (random.random() < errors)
            said.append((one, other, "yes" if is_same else "no"))
        found = identify(evidence, *said, model=model)
        assert not {one[:2] for one in said} & set(asked(found))
    first, last = (
        adjusted_rand_score(truth[: evidence.queries], groups(s)) for s in (before, found)
    )
    assert first < least < last
    assert np.median(found.count.individuals) == pytest.approx(45, rel=0.1)


def test_known_new_and_in_doubt_each_have_a_candidate():
    found = identify(few({(0, 4): 12, (1, 5): 1.9, (2, 5): -2, (3, 4): 12, (3, 5): 12}, 4, [0, 1]))
    assert list(found.assignments.status) == ["known", "uncertain", "new", "uncertain"]
    assert list(found.candidates[:3]) == [0, 1, 1]
    assert (1, 5) in asked(found)


def test_answers_bind_and_imply():
    evidence = few(
        dict.fromkeys([(0, 1), (1, 2), (0, 2), (0, 3), (1, 4)], 2) | {(2, 3): 12}, 3, [0, 0]
    )
    found = identify(evidence, (0, 1, "yes"), (2, 1, "no"), (0, 3, "no"))
    assert groups(found) == [0, 0, 1]
    assert list(found.assignments.status) == ["new", "new", "known"]
    assert not asked(found)
    named = identify(evidence, (4, 1, "yes"))
    assert (named.assignments.status[1], named.assignments.probability[1]) == ("known", 1)


def test_unsure_is_not_asked_again_of_any_photo_of_that_individual():
    evidence = few({(0, 1): 2.5, (0, 2): 2}, 1, [0, 0])
    assert asked(identify(evidence)) == [(0, 1)]
    assert not asked(identify(evidence, (0, 1, "unsure")))


def test_photos_called_new_stay_apart_from_the_gallery_and_each_other():
    found = identify(few({(0, 1): 12, (0, 2): 12}, 2, [0]), new=[0, 1])
    assert (list(found.assignments.status), groups(found)) == (["new", "new"], [0, 1])
    assert set(found.count.new) == {2}


def test_a_contradiction_is_traced_through_its_chain():
    evidence = few({}, 4, [0, 1])
    found = identify(
        evidence, (0, 1, "yes"), (0, 2, "no"), (3, 4, "yes"), (1, 2, "yes"), (3, 5, "yes")
    )
    assert found.set_aside == {3: [0, 1], 4: [2]}
    assert groups(found) == [0, 0, 1, 2]


def test_a_no_parts_a_burst_and_a_yes_names_a_blank_photo():
    evidence = replace(few({(0, 1): 12}, 3, [0]), nodes=np.array([0, 0, -1]))
    assert identify(evidence).assignments.status[2] == "unidentifiable"
    found = identify(evidence, (0, 1, "no"), (2, 3, "yes"))
    assert (groups(found), found.assignments.status[2]) == ([0, 1, 2], "known")


def test_one_surprising_yes_moves_a_photo_and_a_second_joins_the_clusters():
    herd = np.repeat([0, 1], 4)
    evidence = evidence_of(np.where(herd[:, None] == herd, 12.0, -3), 8)
    once = identify(evidence, (0, 4, "yes"))
    assert sorted(np.bincount(groups(once))) == [3, 5]
    check = asked(once)[0]
    assert herd[check[0]] != herd[check[1]]
    assert len(set(groups(identify(evidence, (0, 4, "yes"), (*check, "yes"))))) == 1
    assert len(set(groups(identify(evidence, (0, 4, "yes"), (*check, "no"))))) == 2


def test_two_animals_of_a_frame_differ():
    evidence = few({(0, 2): 12, (1, 2): 11, (0, 1): 12}, 2, [0])
    found = identify(evidence.with_frames(np.zeros(2, int), np.arange(2)))
    assert (list(found.assignments.status), asked(found)) == (["known", "new"], [])


def test_opposite_flanks_widen_the_count_unless_an_encounter_joins_them():
    herd = np.repeat(range(8), 3)
    flanks = np.where(herd % 2, LEFT, RIGHT)
    evidence = evidence_of(np.where(herd[:, None] // 2 == herd // 2, 12.0, -3), 24, (), flanks)
    found = identify(evidence)
    assert groups(found) == list(herd)
    assert list(np.quantile(found.count.individuals, [0.05, 0.95])) == [4, 8]
    assert all(flanks[one] == flanks[other] for one, other in asked(found))
    together = evidence.with_frames(np.arange(24), herd // 2)
    assert groups(identify(together, model=LinkModel(encounter=4))) == list(herd // 2)


def test_one_false_match_does_not_name_a_large_cluster():
    """Queries 0 to 9 are one stranger, and 0 shares its pixels with a known animal's photo."""
    matches = {(one, other): 9 for one in range(10) for other in range(one)} | {(0, 30): 12}
    evidence = few(matches | {(n, n + 21): 9 for n in range(10, 30)}, 30, range(21))
    doubted = identify(evidence)
    assert list(doubted.assignments.status) == ["uncertain"] * 10 + ["known"] * 20
    assert asked(doubted)[0] == (1, 30)
    assert set(identify(evidence, (1, 30, "yes")).assignments.status) == {"known"}
    assert "known" not in identify(evidence, (1, 30, "no")).assignments.status[1:10]


def test_where_matches_are_weak_clusters_do_not_snowball():
    random, truth = np.random.default_rng(0), np.repeat(np.arange(50), 6)
    is_found = np.triu(truth[:, None] == truth) & (random.random((300, 300)) < 0.6)
    scores = np.triu(np.where(is_found, 3.5, random.gumbel(-7, 1, is_found.shape)), 1)
    assert adjusted_rand_score(truth, groups(identify(evidence_of(scores + scores.T, 300)))) > 0.7


@pytest.mark.parametrize("seed", range(3))
def test_each_groups_chances_add_up_to_one(seed):
    agenda = LinkMethod(population(seed).evidence).linked(PairAnswers()).agenda
    matched, missed, new = agenda.chances
    assert agenda.clusters.choices.total(matched + missed) + new == pytest.approx(1)
    assert max(sum(chance for _, chance in agenda.chances_of(n)) for n in range(100)) < 1 + 1e-6


def test_the_likelihoods_slopes_are_its_own():
    (evidence, truth), model = population(0), LinkModel()
    choices, *seen = lesson_of_names(evidence, link_unaided(evidence, model), truth)
    slopes = np.concatenate(choices.likelihood(model.weights, *seen)[1])

    def at(step):
        return choices.likelihood(replace(model, mean=model.mean + step).weights, *seen)[0]

    steps = 1e-5 * np.eye(len(slopes))
    assert [(at(one) - at(-one)) / 2e-5 for one in steps] == pytest.approx(slopes, abs=1e-4)


def test_answers_teach_how_often_matches_are_missed():
    """Forty photos match nothing. Their best candidates are all different, or half are right."""
    scores = np.random.default_rng(0).gumbel(-3, 0.6, (40, 40))
    evidence = evidence_of((scores + scores.T) / 2, 40)
    pairs = asked(before := identify(evidence))[:24]
    none, half = (
        identify(evidence, *((*pair, words[n % 2]) for n, pair in enumerate(pairs)))
        for words in (["no", "no"], ["yes", "no"])
    )
    low, middle, high = np.quantile(before.count.individuals, [0.05, 0.5, 0.95])
    assert (low < 20, high) == (True, 40)
    assert np.quantile(none.count.individuals, 0.05) > 25
    assert np.median(half.count.individuals) < min(middle, 20)


def test_another_species_is_told_apart_unless_it_matches_or_shares_a_burst():
    evidence = replace(few({(0, 4): 3, (1, 4): 12}, 4, [0]), nodes=np.array([0, 1, 2, 2]))
    likeness = np.array([0.3, 0.3, 0.3, 0.9])
    assert list(are_of_other_species(evidence, likeness)) == [True, False, False, False]
