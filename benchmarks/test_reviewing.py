"""The count and the review in a study, on real photos that the link model was not fitted on."""

import shutil

import pandas as pd
import pytest

import wildmatch
from benchmarks import study_review
from benchmarks.fit_links import SPECIES
from benchmarks.study_review import REVIEWERS, SEASONS
from wildmatch.ui.app.learning import STEPS

EASY = "zebra", "newt", "cattle"


@pytest.fixture(scope="module")
def reviews(real_data, tmp_path_factory):
    rows = {}
    for species in SPECIES:
        for season in SEASONS:
            folder, data = tmp_path_factory.mktemp(species), real_data / species
            made = study_review.make_study(folder / "study", data, season, seed=1)
            truth = study_review.true_names(made, data)
            has_flanks = {"left", "right"} <= {*study_review.flanks_in(made)}
            made.close()
            for name, reviewer in REVIEWERS.items():
                if has_flanks or "needs_flank" not in reviewer:
                    study = wildmatch.Study(shutil.copytree(made.folder, folder / name))
                    rows[name, species, season] = study_review.figures(study, truth, **reviewer)
                    study.close()
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["reviewer", "species", "season"])


def test_the_interval_holds_the_truth(report, reviews):
    report("\n" + reviews.round(2).to_string())
    assert reviews["holds"].mean() >= 0.85
    assert reviews.groupby("species")["holds"].mean().min() >= 0.7


@pytest.mark.parametrize(("reviewer", "share"), [("right", 0.05), ("2% wrong", 0.1)])
def test_the_count_at_the_end(reviews, reviewer, share):
    own = reviews.loc[reviewer]
    assert (own["off"].abs() <= (share * own["truth"]).clip(1)).all()


def test_the_review_ends_soon(reviews):
    own = reviews.loc["right"].reset_index()
    is_easy = own["species"].isin(EASY)
    assert (own["answers"] <= 2 - is_easy).all()
    assert (own["to 10%"][is_easy] <= 0.3).all()


def test_the_interval_ends_narrow(reviews):
    assert (reviews.loc["right", "width"] < 0.2).all()


def test_sure_questions_are_right(reviews):
    sums = reviews.loc["right"].groupby("species")[["sure", "sure right"]].sum()
    assert (sums["sure right"] >= 0.9 * sums["sure"]).all()


@pytest.mark.parametrize("season", SEASONS)
@pytest.mark.parametrize("species", SPECIES)
def test_learning_does_no_harm(report, real_data, tmp_path, species, season):
    plain = study_review.make_study(tmp_path / "plain", real_data / species, season, seed=1)
    truth = study_review.true_names(plain, real_data / species)
    if not plain.should_learn:
        pytest.skip("the review is too short for learning to pay")
    plain.close()
    learned = wildmatch.Study(shutil.copytree(plain.folder, tmp_path / "learned"))
    weights = learned.learn(steps=STEPS)["weights"]
    before, after = (
        study_review.figures(one, truth) for one in (wildmatch.Study(plain.folder), learned)
    )
    report(f"{weights}\n{pd.DataFrame([before, after], ['before', 'after']).round(2).to_string()}")
    assert after["ari"] >= before["ari"] - 0.02
    assert after["holds"] >= min(before["holds"], 0.7)
