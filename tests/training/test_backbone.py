import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import wildmatch
from tests.search.stand_ins import ByColour
from wildmatch import InputError
from wildmatch.features.extractors import Embedding
from wildmatch.features.parts import Part
from wildmatch.features.views import Framing
from wildmatch.io.images import FILL
from wildmatch.models.resolving import open_backbone
from wildmatch.training.backbone_trainer import BackboneTrainer, embedded
from wildmatch.training.model_folder import Checkpoint
from wildmatch.vectors import unit

SMALL = {"mask": "centre", "steps": 12, "side": 32, "batch": 8}


@pytest.fixture
def judged(monkeypatch):
    """Has validation give every query these ranks in turn: the start's, then the checkpoints'."""

    def script(*ranks):
        turns, real = iter(ranks), BackboneTrainer.ranks
        monkeypatch.setattr(BackboneTrainer, "ranks", lambda self: 0 * real(self) + next(turns))

    return script


def scores(drawn, **options):
    return wildmatch.match(drawn, preset="global", mask="centre", **options).scores


def test_a_model_that_is_no_better_keeps_the_start(run, drawn, base, judged):
    judged(2, 3, 2, 4)
    flags = [f"--{name}={value}" for name, value in SMALL.items()]
    printed = run("finetune", "backbone", drawn, "--backbone", base, "--out", "m", *flags)
    assert "keeps the start" in printed.out
    assert not len(load_file("m/model.safetensors")["trained_on"])
    np.testing.assert_array_equal(scores(drawn, tuned="m"), scores(drawn, backbone=base))


def test_a_rise_far_from_the_top_is_a_gain(drawn, base, tmp_path, monkeypatch):
    """One query's fall from second place would hide it in the mean reciprocal rank."""
    turns = iter([(2, 100), *[(4, 20)] * 3])

    def ranks(self):
        first, others = next(turns)
        return np.where(np.arange(len(self._task.holdout.queries)), others, first)

    monkeypatch.setattr(BackboneTrainer, "ranks", ranks)
    assert wildmatch.finetune_backbone(drawn, tmp_path, backbone=base, **SMALL)["improved"]


def test_the_best_checkpoint_is_kept_through_interruptions(
    drawn, base, tmp_path, judged, monkeypatch
):
    def train(name, data=drawn):
        return wildmatch.finetune_backbone(data, tmp_path / name, backbone=base, **SMALL)

    judged(3, 2, 1, 2, 3, 2, 1, 2)
    whole = train("whole")
    assert whole["validation"]["kept_step"] == 9
    assert whole["network"]["side"] == 32
    before, after = (load_file(f / "model.safetensors") for f in (base, tmp_path / "whole"))
    name = "layer4.0.conv1.weight"
    assert not torch.equal(before[name], after[f"backbone.{name}"])
    held_out = whole["data"]["held_out_photos"]
    assert len(set(after["trained_on"].tolist())) == 24 - held_out < 24

    step, calls = BackboneTrainer.step, []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) in (2, 6, 14):
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Checkpoint, "is_due", lambda _: True)
    monkeypatch.setattr(BackboneTrainer, "step", interrupted)
    gallery = wildmatch.load(drawn, where={"split": "database"})
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            train("resumed", gallery)
    assert train("resumed", gallery)["sha256"] == whole["sha256"]
    assert len(calls) == SMALL["steps"] + 3


@pytest.mark.release
def test_three_backbones_are_identified_with_and_combined(drawn, base, tmp_path, judged):
    judged(*[2, 2, 2, 1] * 2)
    options, runs = [{"backbone": base}], []
    for loss in ("arcface", "sphereface2"):
        wildmatch.finetune_backbone(drawn, tmp_path / loss, backbone=base, loss=loss, **SMALL)
        options.append({"tuned": tmp_path / loss})
    for number, one in enumerate(options):
        runs.append(tmp_path / str(number))
        wildmatch.identify(drawn, preset="fast", mask="centre", **one).save(runs[-1])
    assert wildmatch.ensemble(runs).metrics["ari"] > 0.9
    assert len({scores(drawn, **one).tobytes() for one in options}) == 3

    with pytest.raises(InputError, match=r"arcface was tuned from .* cannot serve --backbone vlad"):
        scores(drawn, tuned=tmp_path / "arcface", backbone="vlad")
    with pytest.raises(InputError, match="once for each kind"):
        scores(drawn, tuned=[tmp_path / "arcface", tmp_path / "sphereface2"])


@pytest.mark.parametrize(("mix", "least", "most"), [(0, 0, 0), (0.5, 0.3, 0.7), (1, 1, 1)])
def test_foreground_mixing(drawn, base, tmp_path, monkeypatch, mix, least, most):
    real, filled = BackboneTrainer._embedded, []

    def watched(self, pictures):
        if self.network.training:
            # A patch that is hidden at random reaches one corner at most.
            corners = np.array(pictures)[:, ::31, ::31] == FILL
            filled.extend(corners.all(axis=3).sum(axis=(1, 2)) > 1)
        return real(self, pictures)

    monkeypatch.setattr(BackboneTrainer, "_embedded", watched)
    wildmatch.finetune_backbone(drawn, tmp_path, backbone=base, foreground_mix=mix, **SMALL)
    assert least <= np.mean(filled) <= most


def test_minutes_become_a_side_and_steps(drawn, base, tmp_path):
    card = wildmatch.finetune_backbone(drawn, tmp_path, backbone=base, mask="centre", minutes=1e-4)
    assert (card["settings"]["side"], card["settings"]["steps"]) == (96, 6)


@pytest.mark.parametrize("has_part", [False, True])
def test_a_backbone_is_shown_in_use_what_it_was_shown_in_training(
    drawn, base, tmp_path, monkeypatch, has_part
):
    part = Part(np.zeros(3, np.float32), np.eye(3, dtype=np.float32)) if has_part else None
    framing, judged = Framing(not has_part, True, part), []
    monkeypatch.setattr("wildmatch.models.resolving.open_backbone", lambda *_: ByColour())
    monkeypatch.setattr("wildmatch.training.backbone_trainer.best_framing", lambda *_: framing)
    monkeypatch.setattr("wildmatch.training.loop.surest_gain", lambda ranks, *_: max(ranks))
    real = BackboneTrainer.ranks
    monkeypatch.setattr(BackboneTrainer, "ranks", lambda self: judged.append(self) or real(self))
    wildmatch.finetune_backbone(drawn, tmp_path, backbone=base, minutes=1e-4)

    trainer, rows, model = judged[-1], np.arange(6), open_backbone(str(tmp_path), "cpu")
    trained = unit(trainer._embeddings(rows))
    used, whole = (
        embedded(trainer._task.gallery, Embedding(model, one), rows) for one in (None, Framing())
    )
    assert np.abs(used - trained).mean() < 0.1 * np.abs(whole - trained).mean()


@pytest.mark.parametrize(
    "options",
    [{"loss": "hinge"}, {"foreground_mix": 2}, {"backbone": "vlad"}, {"batch": 1}, {"rate": 0}],
)
def test_bad_options(drawn, tmp_path, options):
    with pytest.raises(InputError, match=next(iter(options))[:4]):
        wildmatch.finetune_backbone(drawn, tmp_path, mask="centre", **options)
