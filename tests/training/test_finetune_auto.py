"""`finetune` with no kind named."""

from pathlib import Path

import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS
from wildmatch.models.resolving import tuned_folders
from wildmatch.training import finetune_auto


def test_where_nothing_pays_nothing_is_kept(run, drawn, monkeypatch):
    train = finetune_auto.finetune_descriptor
    monkeypatch.setattr(
        finetune_auto, "finetune_descriptor", lambda *a, **k: train(*a, steps=[2], **k)
    )
    printed = run("finetune", drawn, "--out", "m", *NO_WEIGHTS_FLAGS).out
    assert "Left out the backbone. The shortlist loses few animals" in printed
    assert "Left out the matcher. Few held-out photos" in printed
    tuned, untuned = (wildmatch.match(drawn, tuned=m, **NO_WEIGHTS) for m in ("m", None))
    assert tuned.to_frame().equals(untuned.to_frame())
    assert "--force" in run("finetune", drawn, "--out", "m", status=2).err


def test_it_resumes_and_each_model_builds_on_those_kept(drawn, tmp_path, monkeypatch):
    calls = []

    def step(trial, _minutes):
        calls.append((trial.out.name, [one.name for one in trial.kept]))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return trial.out.name != "backbone", "why"

    monkeypatch.setattr(finetune_auto, "_STEPS", dict.fromkeys(finetune_auto._STEPS, step))
    with pytest.raises(KeyboardInterrupt):
        wildmatch.finetune(drawn, tmp_path)
    with pytest.raises(wildmatch.InputError, match="unfinished"):
        wildmatch.match(drawn, tuned=tmp_path)
    assert wildmatch.finetune(drawn, tmp_path)["kept"] == ["descriptor", "matcher"]
    assert calls[2:] == [("backbone", ["descriptor"]), ("matcher", ["descriptor"])]
    folders = tuned_folders(tmp_path)
    assert folders == (Path(tmp_path, "descriptor"), Path(tmp_path, "matcher"))
