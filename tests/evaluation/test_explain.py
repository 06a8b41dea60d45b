import os
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, read_csv
from wildmatch.evaluation.explanations import matched_points, score_cam
from wildmatch.options import Options


def test_the_points_of_a_shifted_photo_are_shifted(drawn, tmp_path):
    pixels = np.asarray(Image.open(drawn / "cat-01/1.jpg"))
    Image.fromarray(np.roll(pixels, 24, axis=1)).save(tmp_path / "shifted.png")
    pair = [wildmatch.load(path) for path in (drawn / "cat-01/1.jpg", tmp_path / "shifted.png")]
    found = matched_points(pair, None, Options(**NO_WEIGHTS))
    assert np.median(found.there - found.here, axis=0) == pytest.approx([24, 0], abs=1)


def test_the_pair_command(run, drawn):
    def strength(other):
        arguments = ["cat-01/1.jpg", other, "--data", drawn, "--mask", "centre", "--force"]
        return float(run("explain", "pair", *arguments).out.split()[5].rstrip(","))

    assert strength("cat-01/2.jpg") > 10 * strength("cat-02/2.jpg")
    assert Image.open("pair.png").width > 1000
    assert "exists" in run("explain", "pair", "a", "b", status=2).err
    Image.new("RGB", (9, 9)).save("blank.png")
    blank = ["blank.png", "blank.png", "--mask", "centre", "--force"]
    assert run("explain", "pair", *blank).out.startswith("0 matches")
    Figure().savefig("mine.png")
    assert "not written by" in run("explain", "pair", *blank, "--out", "mine.png", status=2).err


def test_score_cam_finds_the_only_place_that_a_model_heeds():
    class TopLeft:
        name = "top left"

        def maps(self, _):
            return np.eye(16, dtype=np.float32).reshape(16, 4, 4)

        def embed(self, pictures):
            return np.array([one[:16, :16].ravel() for one in pictures]) - 100.0

    picture = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    heat = score_cam(TopLeft(), picture, picture)
    assert heat[:16, :16].mean() > 0.7 > 0.2 > heat[24:].mean()


@pytest.mark.release
def test_heat_maps_of_two_backbones(run, real_data):
    photo = next((real_data / "zebra").rglob("*.jpg"))
    run("explain", "heatmap", photo, "--backbone", "dinov2-small,timm:resnet18.a1_in1k")
    assert Image.open("heatmap.png").width == pytest.approx(3 * 3.6 * 110, abs=1)


@pytest.mark.release
def test_umap_keeps_an_individuals_photos_together(run, drawn):
    table = read_csv(drawn / "metadata.csv")
    table.assign(identity="$" + table["identity"] + "^{$").to_csv("t.csv", index=False)
    command = ["-m", "wildmatch", "explain", "umap", "t.csv", "--root", drawn, *NO_WEIGHTS_FLAGS]
    # Compiling UMAP takes far longer than interpreting it for 40 photos.
    subprocess.run(
        [sys.executable, *command], check=True, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}
    )
    places = read_csv("umap.places.csv")[["x", "y"]].to_numpy(float)
    apart = np.linalg.norm(places[:, None] - places, axis=2)
    same = table["identity"].to_numpy()[:, None] == table["identity"].to_numpy()
    assert apart[same].mean() < 0.6 * apart[~same].mean()
