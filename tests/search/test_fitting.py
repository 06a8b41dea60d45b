"""What is fitted, on which photos, and what it may then be judged on."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS
from wildmatch.models.tuned import read_model, write_model
from wildmatch.search import fitting, presets
from wildmatch.search.stages.base import Stage
from wildmatch.search.stages.support import Support

pytestmark = pytest.mark.usefixtures("no_cached_fits")


@pytest.fixture
def no_cached_fits(monkeypatch):
    monkeypatch.setattr(wildmatch.Index, "remembered", lambda self, fit, *given: fit(self, *given))


@pytest.fixture
def validations(monkeypatch):
    found, real = [], fitting.validation_of
    monkeypatch.setattr(
        fitting, "validation_of", lambda *given: found.append(real(*given)) or found[-1]
    )
    return found


@pytest.fixture
def table(drawn):
    return wildmatch.load(drawn).to_frame()


def match(table, root, **options):
    return wildmatch.match(
        wildmatch.load(table, root=root), **{"preset": "fast", **NO_WEIGHTS} | options
    )


def test_a_guess_is_a_candidate_and_nothing_more(drawn, table, validations):
    guessed = table["path"].str.endswith("/3.jpg")
    wrong = table["identity"].where(~guessed, np.roll(table["identity"], 5))
    result = match(table.assign(identity=wrong, confirmed=np.where(guessed, "no", "yes")), drawn)
    (on,), guesses = validations, np.arange(2, 24, 3)
    assert not np.isin(on.rows, guesses).any()
    right, wrong = on.truth(np.tile(guesses, (len(on.rows), 1)))
    assert not (right | wrong).any()
    assert np.isin(guesses, result.candidates).all()


def test_two_species_may_both_have_an_individual_1(drawn, table, validations):
    number = table["identity"].str[-1].astype(int)
    match(
        table.assign(identity=(number % 4).astype(str), species=np.where(number > 4, "a", "b")),
        drawn,
    )
    assert len(set(validations[0].labels.individuals)) == 8


def test_leave_one_out_ranks_each_photo_by_a_fit_to_other_individuals(
    drawn, table, validations, monkeypatch
):
    judged, real = [], wildmatch.Index.with_probability

    def watched(self, ranking, lists, fit):
        judged.append(len(ranking.score))
        fitted_on = set(validations[-1].labels.individuals[validations[-1].rows])
        assert len(fitted_on) == 6
        assert not fitted_on & set(self.labels.individuals[ranking.candidates[:, 0]])
        return real(self, ranking, lists, fit)

    monkeypatch.setattr(wildmatch.Index, "with_probability", watched)
    assert match(table, drawn, leave_one_out=True).metrics["top1"] == 1
    assert sum(judged) == 40


def test_a_tuned_model_is_not_calibrated_or_judged_on_its_training_photos(
    drawn, table, validations, tmp_path
):
    content = wildmatch.Index(drawn, preset="fast", **NO_WEIGHTS).features.content
    model = read_model(
        shutil.copytree(Path(__file__).parents[1] / "formats/1/descriptor", tmp_path / "old")
    )
    trained = np.arange(24) % 3 > 0
    write_model(
        tmp_path, "descriptor", model.tensors, content[trained], {"weights": model.card["weights"]}
    )
    match(table, drawn, tuned=tmp_path)
    assert validations[0].rows.tolist() == np.flatnonzero(~trained).tolist()
    result = match(table, drawn, tuned=tmp_path, leave_one_out=True)
    assert result.metrics["queries"] == 40 - 16
    result.save(tmp_path / "run")
    assert wildmatch.evaluate(tmp_path / "run").metrics == result.metrics


@dataclass(frozen=True)
class Shuffled(Support):
    """A first stage that leaves the right candidate a little way down."""

    def rank(self, store, queries, lists, fits):
        noise = np.random.default_rng(0).uniform(1, 2, lists.candidates.shape).astype(np.float32)
        return [lists.ranked(noise, {}, np.zeros(noise.shape, np.int8))]


@dataclass(frozen=True)
class Useless(Stage):
    best: int = 20
    name = "useless"

    def score(self, store, queries, lists, ranking):
        return np.ones(ranking.score[:, : self.best].shape)


@pytest.mark.parametrize(
    ("later", "chosen"), [(presets.Alignment(20), "accurate"), (Useless(), "fast")]
)
def test_auto_chooses_accurate_where_it_gains(drawn, table, monkeypatch, later, chosen):
    monkeypatch.setitem(presets.PRESETS, "accurate", (Shuffled(), later))
    result = match(table, drawn, preset="auto")
    assert result.record["settings"]["preset"] == chosen
    assert (result.metrics["top1"] > 0.8) == (chosen == "accurate")


def test_auto_looks_closer_where_the_right_candidate_is_far_down(drawn, table, monkeypatch):
    monkeypatch.setattr("wildmatch.search.fusion.WITHIN_REACH", 1)
    monkeypatch.setattr("wildmatch.search.fitting._LEAST_UNTRIED", 8)
    monkeypatch.setitem(presets.PRESETS, "accurate", (Shuffled(), presets.Alignment(20)))
    assert match(table, drawn, preset="auto").record["settings"]["preset"] == "accurate"


def test_auto_looks_closer_where_the_gallery_cannot_show_what_that_is_worth(
    drawn, table, monkeypatch, on_a_laptop
):
    monkeypatch.setattr("wildmatch.search.fitting._LEAST_UNTRIED", 8)
    result = match(table.groupby(["identity", "split"]).head(1), drawn, preset="auto")
    assert set(result.record["fit"]["weights"]) == {"coarse", "alignment"}
    assert result.metrics["top1"] == 1
