import sys
from pathlib import Path
from types import ModuleType

import cv2
import numpy as np
import pytest
import torch
from torch import nn

import wildmatch
from tests.detection.scenes import frame, save, walk, written
from tests.detection.stand_ins import ByBrightness, use
from tests.helpers import NO_WEIGHTS_FLAGS, read_csv
from wildmatch import InputError
from wildmatch.io.regions import parse_box
from wildmatch.models.detectors import MegaDetector
from wildmatch.models.registry import MODELS
from wildmatch.models.weights import WeightsUnavailable
from wildmatch.runs.folders import read_run


@pytest.fixture
def megadetector_file(tmp_path, monkeypatch):
    """Writes a checkpoint in YOLOv5's layout, whose network sees an animal in each white cell."""
    monkeypatch.setenv("WILDMATCH_WEIGHTS", str(tmp_path))

    def write(first_layer="Conv", **more):
        modules = {name: ModuleType(name) for name in ("models", "models.common", "models.yolo")}

        def layer(name, **parts):
            home, _, name = f"models.{name}".rpartition(".")
            setattr(modules[home], name, kind := type(name, (nn.Module,), {"__module__": home}))
            made = kind()
            for key, part in parts.items():
                setattr(made, key, part)
            return made

        mean, head = nn.Conv2d(3, 1, 64, 64, bias=False), nn.Conv2d(1, 8, 1)
        mean.weight.data[:] = 10 / 3 / 64**2
        head.weight.data = torch.tensor([0, 0, 0, 0, 10.0, 0, 0, 0]).view(8, 1, 1, 1)
        head.bias.data = torch.tensor([0, 0, 0, 0, -90.0, 9, -9, -9])
        anchors, stride = torch.tensor([[[2.0, 1]]]), torch.tensor([64.0])
        layers = nn.Sequential(
            layer(f"common.{first_layer}", conv=mean, bn=nn.BatchNorm2d(1), act=nn.SiLU(), f=-1),
            layer("yolo.Detect", m=nn.ModuleList([head]), anchors=anchors, stride=stride, f=[0]),
        )
        model = layer("yolo.Model", model=layers, save=[0]).half()
        with monkeypatch.context() as patch:
            for name, module in modules.items():
                patch.setitem(sys.modules, name, module)
            content = {"best_fitness": np.array([0.5]), "model": model, "ema": None, **more}
            torch.save(content, tmp_path / "md_v5a.0.0.pt")

    return write


def test_megadetector_gives_boxes_in_the_photos_pixels(megadetector_file, tmp_path):
    megadetector_file()
    pixels = np.zeros((360, 640, 3), np.uint8)  # Doubled, and padded by 24 rows at the top.
    pixels[84:116, 160:192] = 255
    save(tmp_path / "a.png", pixels)
    found = wildmatch.detect(tmp_path / "a.png", detector="megadetector").to_frame()
    assert list(found["bbox"]) == ["[144, 84, 64, 32]"]


def test_a_checkpoint_runs_no_code_and_a_foreign_one_is_refused(megadetector_file, tmp_path):
    class Making:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    megadetector_file(optimizer=Making())
    assert not len(MegaDetector("cpu")(np.zeros((64, 64, 3), np.uint8), 1))
    assert not (tmp_path / "made").exists()
    megadetector_file("C2f")
    with pytest.raises(InputError, match=r"md_v5a.*C2f"):
        MegaDetector("cpu")(np.zeros((64, 64, 3), np.uint8), 1)


def test_detr_finds_a_zebra(real_data, tmp_path):
    try:
        MODELS["detr"].sources[0].find()
    except WeightsUnavailable:
        pytest.skip("needs DETR, from the hub")
    photo = real_data / "zebra" / read_csv(real_data / "zebra/metadata.csv")["path"][0]
    pixels = np.full((480, 640, 3), 120, np.uint8)
    pixels[200:440, 250:610] = cv2.resize(cv2.imread(str(photo)), (360, 240))
    save(tmp_path / "a.jpg", pixels)
    (box,) = wildmatch.detect(tmp_path / "a.jpg", detector="detr").to_frame()["bbox"]
    assert np.abs(np.subtract(parse_box(box), [250, 200, 610, 440])).max() < 60


@pytest.mark.parametrize("knows_camera_traps", [False, True])
def test_auto_asks_a_network_once_a_burst(tmp_path, monkeypatch, knows_camera_traps):
    network = use(monkeypatch, ByBrightness(knows_camera_traps))
    empty = [frame(0, light=light) for light in (0.7, 0.8, 0.9)]
    table = written(tmp_path, walk(0, 1), walk(0, 2, light=0.5), empty, [frame(9)])
    found = wildmatch.detect(table, tmp_path / "out").to_frame()
    assert list(found["path"]) == list(table["path"][[0, 1, 2, 9]])
    reasons = read_csv(tmp_path / "out/empty.csv")["reason"]
    assert list(reasons) == ["person"] * 3 + ["nothing moved"] * 3
    assert read_run(tmp_path / "out")["counts"]["people"] == 3
    assert network.calls == 3


@pytest.mark.parametrize(("of_people", "animals"), [(0.95, 3), (0.4, 6)])
def test_no_report_shows_what_may_be_a_person(run, monkeypatch, of_people, animals):
    use(monkeypatch, ByBrightness(of_people=of_people))
    written(Path("in"), walk(0, 1), walk(0, 2, light=0.5)).to_csv("t.csv", index=False)
    run("detect", "t.csv", "--out", "found")
    assert len(read_csv("found/metadata.csv")) == animals
    run("identify", "t.csv", "--preset", "fast", "--out", "named", *NO_WEIGHTS_FLAGS)
    for folder in ("found", "named"):
        brightness = [cv2.imread(str(file)).mean() for file in Path(folder).rglob("*.jpg")]
        assert len(brightness) == 3
        assert min(brightness) > 80


def test_with_no_network_motion_is_used_and_nothing_is_shown(run, monkeypatch):
    use(monkeypatch)
    written(Path("in"), walk(0, 1))
    said = run("detect", "in", "--out", "found").err
    assert "megadetector cannot be used: No network. For now motion alone" in said
    assert list(read_csv("found/metadata.csv")["may_show_people"]) == ["unchecked"] * 3
    assert not list(Path("found").rglob("*.jpg"))


def test_a_second_choice_is_named_and_calls_no_frame_empty(tmp_path, monkeypatch, caplog):
    class Blind(ByBrightness):
        def __call__(self, pixels, threads):
            return np.zeros((0, 6), np.float32)

    use(monkeypatch, Blind())
    assert len(wildmatch.detect(written(tmp_path, walk(0, 1), [frame(9)]), tmp_path / "out")) == 3
    assert "megadetector cannot be used: No network. For now motion and stand-in" in caplog.text
    assert read_csv(tmp_path / "out/empty.csv").empty
