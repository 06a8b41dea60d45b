import numpy as np
import pytest
import torch

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, read_csv
from wildmatch import InputError
from wildmatch.io.images import Animal, read_crop
from wildmatch.models.published_matchers import GlueMatcher, Recipe
from wildmatch.training.loop import arrays_of
from wildmatch.training.matcher_trainer import MatcherTask, MatcherTrainer
from wildmatch.training.model_folder import Checkpoint

SMALL = {"steps": 4, "layers": 1, "keypoints": 64, "batch": 2, "rate": 1e-4, **NO_WEIGHTS}


def test_mining_keeps_to_the_gallery_and_to_other_encounters(run, drawn):
    table = wildmatch.load(drawn).to_frame()
    table["encounter"] = table["identity"] + np.resize(["a", "a", "b", "c", "d"], len(table))
    table.to_csv("t.csv", index=False)
    assert "24 anchors" in run("mine", "t.csv", "--root", drawn, *NO_WEIGHTS_FLAGS).out
    found, rows = read_csv("triplets.csv"), table.set_index("path")
    anchors, others = (rows.loc[found[side]].reset_index() for side in ("anchor", "candidate"))
    assert {*anchors["split"], *others["split"]} == {"database"}
    assert (anchors["encounter"] != others["encounter"]).all()
    assert ((anchors["identity"] == others["identity"]) == (found["role"] == "positive")).all()
    for _, negatives in found[found["role"] == "negative"].groupby("anchor"):
        assert negatives["candidate_identity"].nunique() == len(negatives) == 5
        assert negatives["score"].astype(float).is_monotonic_decreasing
    assert "--force" in run("mine", drawn, status=2).err


def test_mining_needs_an_individual_seen_twice(drawn):
    table = wildmatch.load(drawn).to_frame()
    with pytest.raises(InputError, match="two encounters"):
        wildmatch.mine(wildmatch.load(table.iloc[::5], root=drawn), **NO_WEIGHTS)


def test_the_engine_matches_by_the_assignment_that_was_trained(drawn, matcher_weights):
    matcher = GlueMatcher("aliked", Recipe(keypoints=100), "cpu")
    pictures = (read_crop(Animal(drawn / f"cat-01/{n}.jpg"), 256).pixels for n in (1, 2))
    photos = [matcher.describe(p, np.ones(p.shape[:2], np.float32)) for p in pictures]
    sides = [
        [torch.tensor(photo[n]).float()[None] for n in ("keypoints", "descriptors", "size")]
        for photo in photos
    ]
    assigner = matcher.assigner(2)
    with torch.no_grad():
        assigner.log_assignment["1"].matchability.bias += 1
        expected = assigner(*sides)[0].numpy()
    matcher.adopt(arrays_of(assigner), 2)
    query, candidate = map(matcher.prepare, photos)
    mutual = expected.argmax(0)[expected.argmax(1)] == np.arange(len(expected))
    found = matcher.match(query, [candidate])[0].confidence
    np.testing.assert_allclose(found, expected.max(1)[mutual], atol=1e-4)


def test_a_tuned_matcher_resumes_and_serves_unseen_individuals(
    drawn, matcher_weights, tmp_path, monkeypatch
):
    names = [f"cat-{number:02}" for number in range(1, 9)]
    taught, unseen = (wildmatch.load(drawn, where={"identity": n}) for n in (names[:5], names[5:7]))
    monkeypatch.setattr(
        MatcherTask, "ranks", lambda self, _: np.full(len(self.validation.anchors), 2.0)
    )
    monkeypatch.setattr(MatcherTrainer, "ranks", lambda self: self._task.ranks(None) - 1)
    whole = wildmatch.finetune_matcher(taught, tmp_path / "whole", **SMALL)
    assert whole["improved"]

    step = MatcherTrainer.step

    def interrupted(self, batch, done):
        if done:
            monkeypatch.setattr(MatcherTrainer, "step", step)
            raise KeyboardInterrupt
        return step(self, batch, done)

    monkeypatch.setattr(Checkpoint, "is_due", lambda _: True)
    monkeypatch.setattr(MatcherTrainer, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        wildmatch.finetune_matcher(taught, tmp_path / "m", **SMALL)
    assert wildmatch.finetune_matcher(taught, tmp_path / "m", **SMALL)["sha256"] == whole["sha256"]

    options = {"preset": "wildmatch", "k": 2, **NO_WEIGHTS}
    tuned = wildmatch.match(unseen, tuned=tmp_path / "m", **options)
    untuned = wildmatch.match(unseen, **options)
    assert tuned.record["models"]["tuned matcher"] == whole["sha256"]
    assert not np.allclose(tuned.scores, untuned.scores)
    assert untuned.record["extracted"]["aliked"] == 0
    with pytest.raises(InputError, match="tuned from aliked, and cannot serve --matcher disk"):
        wildmatch.match(unseen, tuned=tmp_path / "m", matcher="disk", **options)


def test_the_start_is_judged_for_real_and_kept(run, drawn, matcher_weights):
    flags = [f"--{name}={value}" for name, value in SMALL.items()]
    where = [f"--where=identity=cat-{number:02}" for number in range(1, 6)]
    printed = run("finetune", "matcher", drawn, "--out", "m", *flags, *where).out
    assert "100.0%" in printed
    assert "keeps the start" in printed
