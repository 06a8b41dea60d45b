from pathlib import Path

import numpy as np
import pytest

import wildmatch
from tests.detection.scenes import frame, is_around, walk, written
from tests.helpers import read_csv
from wildmatch import InputError
from wildmatch.io.clips import read_clip

av = pytest.importorskip("av")


def filmed(path, frames, turn=0):
    path.parent.mkdir(exist_ok=True)
    with av.open(path, "w") as container:
        container.metadata["creation_time"] = "2021-03-04T22:10:05Z"
        container.metadata["title"] = "Camera 1"
        stream = container.add_stream("mpeg4", 4)
        stream.height, stream.width = np.rot90(frames[0], -turn).shape[:2]
        stream.bit_rate = 4_000_000
        if turn:
            if not hasattr(stream, "set_display_rotation"):
                pytest.skip("this PyAV reads a turned clip, but cannot write one")
            stream.set_display_rotation(90 * turn)
        for pixels in frames:
            stored = np.ascontiguousarray(np.rot90(pixels, -turn))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(stored)))
        container.mux(stream.encode())


@pytest.mark.parametrize(("name", "turn"), [("a.MP4", 0), ("a.avi", 0), ("a.mov", 1)])
def test_a_clip_gives_its_best_frames_as_one_encounter(run, name, turn):
    filmed(Path("in", name), [frame(0)] * 4 + walk(0, 1, range(20, 460, 55)), turn)
    run("detect", "in", "--detector", "motion", "--out", "in/found")
    found = wildmatch.load("in/found")
    table = found.to_frame()
    assert list(table["clip"]) == list(table["encounter"]) == [name] * 3
    assert set(table["date"]) == {"" if name == "a.avi" else "2021-03-04 22:10:05"}
    for path, box, second in table[["path", "bbox", "clip_second"]].to_numpy():
        assert (found.root / path).is_file()
        assert is_around(box, 20 + 55 * (min(np.ceil(4 * float(second)), 11) - 4), 200)
    assert len(wildmatch.load("in", clips=True)) == 1


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_a_tag_that_is_not_utf_8_does_no_harm(tmp_path, name):
    filmed(file := tmp_path / name, [frame(0)] * 4)
    content = file.read_bytes()
    assert b"Camera" in content
    file.write_bytes(content.replace(b"Camera", "Caméra".encode("latin-1")))
    assert read_clip(file).seconds == 1


def test_clips_among_photos(tmp_path, caplog):
    written(tmp_path / "in", walk(0, 1))
    filmed(tmp_path / "in/empty.mp4", [frame(0)] * 4)
    (tmp_path / "in/cut.mp4").write_bytes((tmp_path / "in/empty.mp4").read_bytes()[:500])
    (tmp_path / "in/list.avi").write_text("ffconcat version 1.0\nfile empty.mp4\n")
    assert len(wildmatch.load(tmp_path / "in")) == 3
    assert "3 video clips" in caplog.text
    with pytest.raises(InputError, match="stills"):
        wildmatch.detect(tmp_path / "in", detector="motion")
    assert len(wildmatch.detect(tmp_path / "in", tmp_path / "out", detector="motion")) == 3
    assert list(read_csv(tmp_path / "out/empty.csv")["path"]) == ["empty.mp4"]
    assert list(read_csv(tmp_path / "out/skipped.csv")["path"]) == ["cut.mp4", "list.avi"]
