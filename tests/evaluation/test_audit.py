import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import wildmatch
from tests.faults import FAULTS, as_infrared, without_the_animal
from tests.helpers import NO_WEIGHTS_FLAGS, read_csv
from wildmatch.io.regions import encode_mask


def flags_of(table, root, **options):
    found = wildmatch.audit(wildmatch.load(pd.DataFrame(table), root=root), **options)
    return [set(flags.split(";")) - {""} for flags in found["flags"]]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_flagged_and_clean_photos_are_not(drawn, tmp_path, fault):
    flag, plant = FAULTS[fault]
    plant(drawn / "cat-01/1.jpg", tmp_path / "spoiled.jpg")
    as_infrared(drawn / "cat-02/1.jpg", tmp_path / "night.jpg")
    paths = [tmp_path / "spoiled.jpg", "cat-01/1.jpg", "cat-01/2.jpg", tmp_path / "night.jpg"]
    spoiled, original, *clean = flags_of({"path": paths}, drawn, mask="centre")
    assert flag in spoiled
    assert original == {"duplicate"} & {flag}
    assert clean == [set(), set()]


def test_the_flags_of_masks(drawn):
    masks = np.zeros((4, 384, 512), bool)
    masks[1, 170:230, 230:300] = masks[2, 100:300, 100:400] = True
    masks[3, 100:300] = np.arange(512) % 80 < 40
    table = {"path": [f"cat-0{n}/1.jpg" for n in (1, 2, 3, 4)], "mask": map(encode_mask, masks)}
    empty, tiny, *rest = flags_of(table, drawn, mask="centre")
    assert "empty_mask" in empty
    assert tiny - {"blurred"} == {"tiny"}
    assert rest == [set(), {"fragmented"}]


def test_a_letterbox_or_a_removed_background_is_no_damage(drawn, tmp_path):
    photo = Image.open(drawn / "cat-01/1.jpg")
    ImageOps.expand(photo, (0, 90)).save(tmp_path / "a.jpg")
    cut_out = Image.new("RGB", photo.size, "grey")
    cut_out.paste(photo.crop((150, 0, 380, 250)), (150, 0))
    cut_out.save(tmp_path / "b.jpg")
    for flags in flags_of({"path": ["a.jpg", "b.jpg"]}, tmp_path, mask="centre"):
        assert "corrupted" not in flags


def test_a_frame_with_no_animal(real_data, tmp_path):
    table = wildmatch.load(real_data / "nyala").to_frame()["path"][::80].tolist()
    without_the_animal(real_data / "nyala" / table[0], tmp_path / "a.jpg")
    as_infrared(real_data / "nyala" / table[1], tmp_path / "night.jpg")
    paths = [tmp_path / "a.jpg", tmp_path / "night.jpg", *table]
    empty, *animals = flags_of({"path": paths}, real_data / "nyala")
    assert "no_animal" in empty
    assert not any("no_animal" in flags for flags in animals)


def test_the_command_sets_flagged_queries_against_the_others(run, drawn, tmp_path):
    shutil.copytree(drawn, "photos")
    (tmp_path / "photos/cat-01/5.jpg").write_text("not a photo")
    run("match", "photos", "--out", "m", *NO_WEIGHTS_FLAGS)
    assert "no flag" in run("audit", "photos", "--run", "m", "--mask", "centre", "--out", "a").out
    table = read_csv("a/audit.csv")
    assert list(table)[:2] == ["path", "flags"]
    assert table[table["flags"] != ""][["path", "flags", "reason"]].values.tolist() == [
        ["cat-01/5.jpg", "corrupted", "it is not an image"]
    ]
    flags = json.loads((tmp_path / "a/run.json").read_bytes())["flags"]
    assert flags["corrupted"] == {"photos": 1, "queries": 1, "top1": 0}
    assert flags["none"] == {"photos": 39, "queries": 15, "top1": 1}
    assert "no labelled query" in run("audit", drawn, "--run", "m", status=2).err
    assert not list(tmp_path.glob("runs/*"))
    run("audit", "photos/cat-01/5.jpg", "--mask", "centre")
