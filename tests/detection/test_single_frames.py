import cv2
import pytest

import wildmatch
from tests.detection.scenes import frame, is_around, walk, written
from tests.detection.stand_ins import ByBrightness, use
from wildmatch.detection.single_frames import with_animal_located
from wildmatch.ops.backends import choose_backend


@pytest.fixture
def located(tmp_path):
    known = written(tmp_path / "known", walk(0, 1), walk(1, 2)).assign(station=[*"AAABBB"])

    def locate(pixels, **cells):
        photo = wildmatch.load(written(tmp_path / "new", [pixels]).assign(**cells))
        found = with_animal_located(photo, wildmatch.load(known), choose_backend("auto", 1))
        return found.to_frame().iloc[0].to_dict()

    return locate


def test_other_frames_of_its_camera_show_the_animal(located, monkeypatch):
    network = use(monkeypatch, ByBrightness())
    assert is_around(located(frame(1, (3, 300, 40), light=0.8))["bbox"], 300, 40)
    assert network.calls == 0


def test_a_frame_of_another_camera_goes_to_the_detector(located, monkeypatch):
    use(monkeypatch, ByBrightness())
    assert located(frame(5, (3, 300, 40)))["bbox"] == "[0, 144, 640, 192]"


def test_a_known_scene_with_no_animal_has_no_coat_to_compare(located, monkeypatch):
    use(monkeypatch)
    assert float(located(frame(0, light=0.8))["coat"]) == 0
    assert "coat" not in located(frame(5))


def test_crops_and_given_boxes_stay(located, monkeypatch):
    network = use(monkeypatch, ByBrightness())
    assert "bbox" not in located(cv2.resize(frame(0, (3, 300, 40)), (400, 300)))
    assert located(frame(0, (3, 300, 40)), bbox="[1, 2, 30, 40]")["bbox"] == "[1, 2, 30, 40]"
    assert network.calls == 0
    network.box = 0.1, 0.1, 0.9, 0.9
    assert "bbox" not in located(frame(6))
