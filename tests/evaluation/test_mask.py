import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import wildmatch
from tests.helpers import kill_when, read_csv
from tests.scenes import draw_scenes, overlap
from wildmatch.io.images import read_mask
from wildmatch.io.photos import animals
from wildmatch.io.regions import encode_mask
from wildmatch.models.registry import MODELS
from wildmatch.models.weights import WeightsUnavailable


@pytest.fixture(scope="module")
def sam2():
    try:
        MODELS["sam2"].sources[0].find()
    except WeightsUnavailable:
        pytest.skip("needs SAM 2.1, from the hub or WILDMATCH_WEIGHTS")


def masks_of(data):
    return [np.asarray(read_mask(one)) > 0 for one in animals(wildmatch.load(data))]


def test_given_masks_of_every_kind_become_files(run, tmp_path):
    inside = np.zeros((30, 40), bool)
    inside[5:21, 10:31] = True
    Image.new("RGB", (40, 30)).save("a.png")
    Image.fromarray(inside).save("m.png")
    Image.fromarray(np.dstack([inside * np.uint8(255)] * 4)).save("alpha.png")
    runs = np.diff(np.flatnonzero(np.diff(inside.T.ravel())) + 1, prepend=0, append=1200).tolist()
    given = ["m.png", encode_mask(inside), json.dumps({"size": [30, 40], "counts": runs})]
    given += ["[[10, 5, 30, 5, 30, 20, 10, 20]]", ""]
    table = wildmatch.load("a.png").to_frame()[["path"]].iloc[[0] * 5].assign(mask=given)
    table.assign(path=["a.png"] * 4 + ["alpha.png"]).to_csv("t.csv", index=False)
    run("mask", "t.csv", "--out", "out")
    assert all(np.array_equal(found, inside) for found in masks_of("out"))
    assert len(list(tmp_path.glob("out/masks/*.png"))) == 1
    run("mask", "t.csv", "--out", "other.csv")
    assert np.array_equal(masks_of("other.csv"), masks_of("out"))
    assert "--force" in run("mask", "t.csv", "--out", "out", status=2).err
    assert "never changed" in run("mask", "out", "--out", "out", "--force", status=2).err


@pytest.mark.release
def test_sam2_by_box_and_by_estimate_and_after_a_kill(run, sam2, empty_cache, tmp_path):
    table = draw_scenes(tmp_path / "in", own_background=False, individuals=3)
    truth = masks_of("in")
    table = table.drop(columns="mask").assign(bbox=["[80, 20, 350, 345]"] * 6 + [""] * 3)
    table.to_csv("in/metadata.csv", index=False)
    kill_when(lambda: any(empty_cache.glob("features/sam2-*/*.shard")), "mask", "in", "--out", "o")
    run("mask", "in", "--out", "o")
    assert json.loads(Path("o/run.json").read_bytes())["extracted"]["sam2"] < len(table)
    assert min(map(overlap, masks_of("o"), truth)) > 0.9
    result = wildmatch.match("in", leave_one_out=True, mask="sam2", backbone="vlad", preset="fast")
    assert result.metrics["top1"] == 1
    assert "sam2" in result.record["models"]


def test_sam3_with_random_weights(drawn, tmp_path, monkeypatch):
    """A small one, in the published layout. Every query of it finds something."""
    import torch
    from safetensors.torch import save_file
    from tokenizers import Tokenizer, models
    from transformers import Sam3Config, Sam3Model

    small = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    vision = small | {"num_hidden_layers": 1, "image_size": 112, "window_size": 4}
    parts = ("geometry_encoder", "detr_encoder", "detr_decoder")
    config = Sam3Config(
        vision_config={
            "backbone_config": vision | {"global_attn_indexes": [], "model_type": "sam3_vit_model"},
            "fpn_hidden_size": 32,
        },
        text_config=small | {"num_hidden_layers": 1, "max_position_embeddings": 8},
        mask_decoder_config={"hidden_size": 32, "num_attention_heads": 2},
        **{f"{part}_config": small | {"num_layers": 1} for part in parts},
    )
    torch.manual_seed(0)
    tensors = {f"detector_model.{k}": t.clone() for k, t in Sam3Model(config).state_dict().items()}
    tensors["detector_model.detr_decoder.presence_head.layer3.bias"] += 9
    folder = tmp_path / "sam3"
    folder.mkdir()
    save_file(tensors | {"tracker_model.other": torch.zeros(1)}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"detector_config": config.to_dict()}))
    words = models.WordLevel({"<|endoftext|>": 0, "cat": 1}, "<|endoftext|>")
    Tokenizer(words).save(str(folder / "tokenizer.json"))
    monkeypatch.setenv("WILDMATCH_WEIGHTS", str(tmp_path))

    for instances in ("best", "merge"):
        wildmatch.mask(
            drawn / "cat-01/1.jpg", tmp_path / instances, prompt="cat", instances=instances
        )
    (best,), (merged,) = masks_of(tmp_path / "best"), masks_of(tmp_path / "merge")
    assert 0 < best.sum() < merged.sum()


@pytest.fixture
def frames(run):
    """Portrait photos, stored on their side."""
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("a/1", "a/2", "a/3", "b/1", "b/2"):
        Path("raw", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (200, 100)).save(f"raw/{name}.jpg", exif=exif)


def box(category, confidence, left=0.1):
    return {"category": category, "conf": confidence, "bbox": [left, 0.2, 0.3, 0.4]}


@pytest.mark.parametrize("prefix", ["", "raw\\", "D:\\camera traps\\raw\\"])
def test_megadetectors_frames_become_one_row_per_animal(run, frames, prefix):
    images = [
        {"file": "a\\1.jpg", "detections": [box("1", 0.5, 0.6), box("1", 0.9), box("1", 0.05)]},
        {"file": "a\\2.jpg", "detections": [box("2", 0.9), box("3", 0.8)]},
        {"file": "a\\3.jpg", "failure": "Failure image access"},
        {"file": "b\\1.jpg", "detections": [box("1", 0.2, 0)]},
    ]
    images = [one | {"file": prefix + one["file"]} for one in images]
    Path("md.json").write_text(json.dumps({"images": images}))
    run("mask", "raw", "--detections", "md.json", "--mask", "none", "--out", "o")
    assert wildmatch.load("o").to_frame()[["id", "identity", "bbox"]].values.tolist() == [
        ["a/1.jpg", "", "[10, 40, 30, 80]"],
        ["a/1.jpg#2", "", "[60, 40, 30, 80]"],
        ["b/1.jpg", "b", "[0, 40, 30, 80]"],
    ]
    assert list(read_csv("o/skipped.csv")["path"]) == ["a/2.jpg", "a/3.jpg", "b/2.jpg"]
    counts = json.loads(Path("o/run.json").read_bytes())["counts"]
    assert counts["boxes_left_out"] == {"faint": 1, "person": 1, "vehicle": 1}


def test_detections_as_a_list_with_corners(run, frames):
    found = [{"category": "animal", "confidence": 0.9, "bbox": [10.2, 20, 50, 70]}]
    Path("md.json").write_text(json.dumps([{"file": "raw/b/2.jpg", "detections": found}]))
    run("mask", "raw", "--detections", "md.json", "--mask", "none", "--out", "o")
    assert list(read_csv("o/metadata.csv")["bbox"]) == ["[10, 20, 40, 50]"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "cannot be read"),
        ('{"annotations": []}', "lacks 'images'"),
        (
            json.dumps({"images": [{"file": "a/1.jpg", "detections": [box("1", 1, 80)]}]}),
            "fractions",
        ),
        (json.dumps({"images": [{"file": "c/1.jpg", "detections": []}]}), "names no photo"),
        (json.dumps({"images": [{"file": "a/1.jpg", "detections": []}]}), "no animal"),
    ],
)
def test_detections_that_cannot_be_used(run, frames, content, cause):
    Path("md.json").write_text(content)
    assert cause in run("mask", "raw", "--detections", "md.json", status=2).err
