import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, kill_when
from wildmatch import InputError
from wildmatch.training import descriptor_pairs
from wildmatch.training.descriptor_trainer import DescriptorTrainer
from wildmatch.training.model_folder import Checkpoint

STEPS = [14, 14]


@pytest.fixture(scope="module")
def model(drawn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    wildmatch.finetune_descriptor(drawn, folder, steps=STEPS, **NO_WEIGHTS)
    return folder


def card(folder):
    return json.loads((folder / "model.json").read_bytes())


def edited(model, folder, **changes):
    shutil.copytree(model, folder, dirs_exist_ok=True)
    (folder / "model.json").write_text(json.dumps(card(model) | changes))
    return folder


def test_the_models_folder(model):
    assert {path.name for path in model.iterdir()} == {
        "model.json",
        "model.safetensors",
        "loss.png",
    }
    assert card(model)["settings"]["steps"] == STEPS
    assert card(model)["data"]["photos"] == 24
    assert card(model)["validation"]["held_out"] == "encounters"


def test_where_sift_is_perfect_the_model_behaves_as_untuned(drawn, model):
    assert card(model)["weights"] == {"sift": 1, "learned": 0}
    tuned, untuned = (wildmatch.match(drawn, tuned=m, **NO_WEIGHTS) for m in (model, None))
    assert tuned.to_frame().equals(untuned.to_frame())


def test_the_learned_descriptor_matches_alone_and_in_a_sum(drawn, model, tmp_path):
    alone = edited(model, tmp_path / "alone", weights={"sift": 0, "learned": 1})
    result = wildmatch.match(drawn, tuned=alone, upright=True, **NO_WEIGHTS)
    assert result.record["extracted"]["learned"] == 40
    assert "sift" not in result.record["extracted"]
    assert result.metrics["top1"] >= 0.8

    both = edited(model, tmp_path / "both", weights={"sift": 0.5, "learned": 0.5})
    result = wildmatch.match(drawn, k=7, tuned=both, upright=True, **NO_WEIGHTS)
    assert result.record["extracted"]["learned"] == 0
    assert result.metrics["top1"] == 1
    swept = wildmatch.sweep(drawn, k=[7, 24], tuned=both, upright=True, **NO_WEIGHTS)
    assert swept["map"][0] == result.metrics["map"]


def test_an_interrupted_run_without_the_queries_gives_the_same_weights(
    drawn, tmp_path, monkeypatch
):
    def train(name, **where):
        names = [f"cat-{number:02}" for number in range(1, 6)]
        photos = wildmatch.load(drawn, where={"identity": names, **where})
        return wildmatch.finetune_descriptor(photos, tmp_path / name, steps=[2, 2], **NO_WEIGHTS)

    monkeypatch.setattr(descriptor_pairs, "PAIRS", 2)
    whole = train("whole")
    step, calls = DescriptorTrainer.step, []

    def interrupted_in_each_round(*arguments):
        calls.append(1)
        if len(calls) in (2, 5):
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Checkpoint, "is_due", lambda _: True)
    monkeypatch.setattr(DescriptorTrainer, "step", interrupted_in_each_round)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train("resumed", split="database")
    assert train("resumed", split="database")["sha256"] == whole["sha256"]
    assert len(calls) == 4 + 2


@pytest.mark.release
def test_one_photo_per_individual_keeps_sift_and_resumes_after_a_kill(run, drawn, tmp_path):
    wildmatch.load(drawn).to_frame().iloc[::5].to_csv("t.csv", index=False)
    command = ("finetune", "descriptor", "t.csv", "--root", drawn, "--minutes", "0.1", "--out", "m")
    kill_when((tmp_path / "m/checkpoint.safetensors").exists, *command, *NO_WEIGHTS_FLAGS)
    assert "finish it" in run("match", drawn, "--tuned", "m", status=2).err
    printed = run(*command, *NO_WEIGHTS_FLAGS)
    assert "Resuming" in printed.err
    assert "held-out individuals" in printed.out
    assert card(tmp_path / "m")["weights"]["sift"] >= 0.5
    assert "--force" in run(*command, status=2).err


def test_too_few_labels(drawn, tmp_path):
    few = wildmatch.load(drawn, where={"identity": ["cat-01", "cat-02"]})
    with pytest.raises(InputError, match="2 individuals, and learning needs at least 5"):
        wildmatch.finetune_descriptor(few, tmp_path, **NO_WEIGHTS)


@pytest.mark.parametrize(
    "changes",
    [
        {"format": 2},
        {"kind": "run"},
        {"type": "matcher"},
        {"sha256": "0"},
        {"weights": {"sift": np.nan}},
        {},
    ],
)
def test_a_damaged_or_foreign_model_is_refused_by_name(drawn, model, tmp_path, changes):
    folder = edited(model, tmp_path / "suspect", **changes)
    if not changes:
        (folder / "model.safetensors").write_bytes((model / "model.safetensors").read_bytes()[:-9])
    with pytest.raises(InputError, match="suspect"):
        wildmatch.match(drawn, tuned=folder, **NO_WEIGHTS)


@pytest.mark.release
def test_with_no_gallery_identify_learns_from_its_own_matches(run, drawn, tmp_path):
    table = wildmatch.load(drawn).to_frame()
    table[table["split"] != "query"][["path"]].to_csv("t.csv", index=False)
    flags = "--root", drawn, "--out", "r", "--preset", "fast", *NO_WEIGHTS_FLAGS
    printed = run("identify", "t.csv", "--learn", 0.01, *flags)
    assert "learned from the queries' matches" in printed.err
    assert card(tmp_path / "r/model")["data"]["individuals"] >= 7
    assert json.loads((tmp_path / "r/run.json").read_bytes())["settings"]["tuned"] == [
        str(Path("r/model").absolute())
    ]


def test_a_result_teaches_its_gallery_and_its_links_and_is_judged_on_warps(
    drawn, monkeypatch, tmp_path
):
    monkeypatch.setattr("wildmatch.training.loop.train", lambda task, *_: task)
    table = wildmatch.load(drawn).to_frame()
    is_query = table["split"] == "query"
    misnamed = table.assign(identity=table["identity"].mask(is_query, "cat-99"))
    result = wildmatch.identify(wildmatch.load(misnamed, root=drawn), preset="fast", **NO_WEIGHTS)
    task = wildmatch.finetune_descriptor(result, tmp_path, **NO_WEIGHTS)
    taught = task.gallery.table
    assert len(taught) > (~is_query).sum() and task.holdout.warped
    assert (taught["identity"] == taught["path"].map(lambda path: Path(path).parent.name)).all()
