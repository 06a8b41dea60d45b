import numpy as np
import pytest

from wildmatch import InputError
from wildmatch.training.holdout import best_blend, hold_out, merge_near_duplicates, surest_gain
from wildmatch.vectors import unit


def of_one_species(individuals, encounters, seed=0, open_set=False):
    return hold_out(individuals, encounters, np.zeros(len(individuals)), seed, open_set)


def test_near_duplicates_are_one_encounter_whatever_the_table_says():
    embeddings = unit(np.random.default_rng(0).normal(size=(4, 256)))[[0, 0, 1, 2, 3]]
    found = merge_near_duplicates(np.zeros(5, int), np.array([0, 1, 1, 2, 3]), embeddings)
    assert found.tolist() == [0, 0, 0, 1, 2]


@pytest.mark.parametrize("seed", range(5))
def test_what_is_held_out_is_whole(seed):
    encounter = np.arange(60).repeat(3)
    holdout = of_one_species(encounter // 3, encounter, seed)
    assert not holdout.warped
    assert not set(encounter[holdout.held]) & set(encounter[~holdout.held])
    assert len(set(encounter[~holdout.held] // 3)) == 20

    holdout = of_one_species(encounter, encounter, seed)
    assert holdout.warped
    assert not set(encounter[holdout.held]) & set(encounter[~holdout.held])
    assert len(set(encounter[holdout.held])) == 12


def test_long_encounters_are_held_out_too():
    photos = np.arange(400)
    holdout = of_one_species(photos // 20, photos // 5)
    assert (holdout.warped, holdout.held.sum()) == (False, 50)


@pytest.mark.parametrize("open_set", [False, True])
def test_each_species_is_held_out_and_an_open_set_has_unseen_individuals(open_set):
    individuals = np.arange(1000) // 10
    encounters, species = np.arange(1000) // 2, individuals >= 80
    held = hold_out(individuals, encounters, species, 0, open_set).held
    assert not set(encounters[held]) & set(encounters[~held])
    for kind in (False, True):
        is_known = np.isin(individuals[held & (species == kind)], individuals[~held])
        assert is_known.sum() >= 40
        assert is_known.all() != open_set


def test_an_open_set_needs_individuals_that_were_seen_twice():
    individuals = np.arange(100) // 10
    with pytest.raises(InputError, match="two encounters"):
        of_one_species(individuals, individuals, open_set=True)


@pytest.mark.parametrize("open_set", [False, True])
def test_animals_of_one_frame_are_held_out_together(open_set):
    frames, species = np.arange(400) // 2, np.arange(400) % 2
    individuals = 2 * (frames // 5) + species
    holdout = hold_out(individuals, frames, species, 0, open_set)
    assert len(holdout.queries) >= 40
    assert not set(frames[holdout.held]) & set(frames[~holdout.held])


@pytest.mark.parametrize(
    ("gained", "lost", "share"), [(15, 2, 1), (4, 3, 0), (0, 0, 0), (2, 15, 0)]
)
def test_a_tuned_model_is_used_only_for_a_gain_beyond_chance(gained, lost, share):
    before, after = np.ones(100), np.ones(100)
    before[:gained], after[100 - lost :] = np.inf, np.inf
    assert surest_gain({0.0: before, 1.0: after}, np.arange(100), np.reciprocal) == share


@pytest.mark.parametrize(
    ("sift", "blend", "share"),
    [
        ([0.6] * 40, [0.7] * 40, 0.5),  # No rank changes, but every lead grows.
        ([0.7] * 40, [0.7] * 40, 0.5),  # The evidence is silent, and the prior decides.
        ([0.7] * 40, [0.65] * 40, 0),
        ([0.99] * 40, [0.99] * 40, 0),  # There is nothing to gain.
        ([0.6] * 40, [0.9] * 36 + [0.4] * 4, 0),  # Four animals are lost, and none is won.
    ],
)
def test_a_blend_is_used_unless_it_harms_or_cannot_help(sift, blend, share):
    leads = {0.0: np.array(sift), 0.5: np.array(blend)}
    assert best_blend({key: 1 + (one < 0.5) for key, one in leads.items()}, leads) == share
