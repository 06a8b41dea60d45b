import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import wildmatch
from tests.scenes import draw_scenes
from wildmatch.evaluation.counterfactuals import VIEWS, profile
from wildmatch.io.images import FILL, Animal, read_crop

PUBLISHED = {  # chance, the four views, SSI and CFR
    "StripeSpotter": (0.029877, 0.998779, 0.998779, 0.041514, 0.031746, 0.012011, 0.998741),
    "OpenCows2020": (0.036817, 0.999695, 0.990232, 0.709402, 0.525946, 0.698515, 0.989859),
    "NDD20": (0.016464, 0.852131, 0.356092, 0.614108, 0.171633, 0.715170, 0.345313),
    "SMALST": (0.099932, 0.981106, 0.971736, 0.462523, 0.515303, 0.471384, 0.968598),
    "Humpback": (0.000657, 0.881563, 0.847714, 0.284071, 0.397050, 0.321730, 0.847614),
}
OPTIONS = {"backbone": "vlad", "preset": "fast"}


@pytest.fixture(scope="module")
def telling(tmp_path_factory):
    draw_scenes(folder := tmp_path_factory.mktemp("telling"), own_background=True)
    return folder


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_published_rows(name):
    *rates, ssi, cfr = PUBLISHED[name]
    found = profile(dict(zip(("chance", *VIEWS), rates, strict=True)), name == "Humpback")
    assert found == pytest.approx((cfr, ssi), abs=2e-6)


def test_ssi_is_undefined_where_full_photos_do_no_better_than_chance():
    cfr, ssi = profile({"chance": 0.2} | dict.fromkeys(VIEWS, 0.5) | {"full": 0.1}, False)
    assert cfr == 0
    assert np.isnan(ssi)


def test_the_views_are_cropped_to_the_box_and_never_to_the_mask(tmp_path):
    Image.new("RGB", (80, 40), "red").save(tmp_path / "a.png")
    animal, red = (
        Animal(tmp_path / "a.png", None, "[[10, 10, 30, 10, 30, 30, 10, 30]]"),
        (255, 0, 0),
    )
    colours = [(red, red), (red, FILL), (FILL, red), ((0, 0, 0), FILL)]
    for view, expected in zip(VIEWS, colours, strict=True):
        crop = read_crop(replace(animal, shown=view), 80)
        assert (crop.pixels.shape, crop.mask) == ((40, 80, 3), None)
        assert (tuple(crop.pixels[20, 20]), tuple(crop.pixels[20, 60])) == expected
        boxed = read_crop(replace(animal, shown=view, box=(0, 0, 40, 40)), 40).pixels
        assert np.array_equal(boxed, crop.pixels[:, :40])


def test_backgrounds_that_give_the_identity_away(run, telling, tmp_path):
    printed = run("cfr", telling, "--backbone", "vlad", "--out", "r").out
    found = json.loads((tmp_path / "r/cfr.json").read_bytes())
    assert found["chance"] == pytest.approx(2 / 29)
    assert min(found["ssi"], found["cfr"]) > 0.9
    assert found["silhouette"] < 0.3
    assert "own encounter's included" in printed
    assert Image.open("r/views.png").size == (920, 920)


def test_random_backgrounds_and_masks_that_are_not_accepted(tmp_path):
    table = draw_scenes(tmp_path, own_background=False)
    table.loc[:2, "mask"] = ["", "[[0, 0, 9, 0, 9, 9]]", "gone.png"]
    found = wildmatch.cfr(wildmatch.load(table, root=tmp_path), **OPTIONS)
    assert (found["no_accepted_mask"], found["queries"]) == (3, 27)
    assert found["ssi"] < 0.3 < 0.9 < found["cfr"]
    low, high = found["intervals"]["background"]
    assert low <= found["background"] <= high


def test_barring_the_own_encounter_changes_chance(telling):
    found = wildmatch.cfr(telling, other_encounters=True, outline_is_biometric=True, **OPTIONS)
    assert found["chance"] == pytest.approx((2 / 28 + 2 / 29) / 3)
    assert found["ssi"] == found["ssi_outline_is_biometric"]
    with pytest.raises(wildmatch.InputError, match="two individuals"):
        wildmatch.cfr(wildmatch.load(telling, where={"identity": "cat 1"}))
