import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wildmatch
from tests.detection.scenes import LONG, TALL, frame, is_around, walk, written
from tests.detection.stand_ins import use
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, contents_of, read_csv
from wildmatch import InputError
from wildmatch.detection import movements
from wildmatch.detection.whole_frames import are_whole_frames
from wildmatch.io.regions import decode_mask
from wildmatch.runs.folders import read_run


def detected(table, out=None, **options):
    return wildmatch.detect(table, out, detector="motion", **options).to_frame()


@pytest.mark.parametrize("timed", [True, False])
def test_a_walking_animal_gets_its_box_mask_and_flank(tmp_path, timed):
    table = written(tmp_path, walk(0, 1), walk(0, 2, (440, 230, 20), 100, light=0.4))
    found = detected(table if timed else table[["path"]])
    assert all(map(is_around, found["bbox"], [20, 230, 440, 440, 230, 20], [200] * 3 + [100] * 3))
    assert list(found["path"]) == list(table["path"])
    assert list(found["flank"]) == ["right"] * 3 + ["left"] * 3
    inside = np.array(decode_mask(found["mask"][0], (640, 480)).resize((640, 480))) > 0
    assert inside[200 + TALL // 2, 20 + LONG // 2]
    assert inside.mean() < 0.12


@pytest.mark.parametrize(
    "conditions",
    [
        [{"light": light} for light in (0.3, 0.8, 1.3)],
        [{"wind": gust} for gust in range(3)],
        [{"caption": text} for text in ("2020-01-01 10:00 3C", "1987-12-24 23:59 -18C", "M 3/3")],
        [{"knock": 14, "light": light} for light in (1, 0.9, 0.8)],
    ],
    ids=["light", "wind", "caption", "knock"],
)
def test_what_is_no_animal(tmp_path, conditions):
    passing = walk(0, 1, caption=conditions[0].get("caption") and "An hour before")
    table = written(tmp_path, passing, [frame(0, **one) for one in conditions])
    assert list(detected(table, tmp_path / "out")["path"]) == list(table["path"][:3])
    assert list(read_csv(tmp_path / "out/empty.csv")["path"]) == list(table["path"][3:])


@pytest.mark.parametrize("knock", [0, 14])
def test_an_animal_that_stands_through_its_burst(tmp_path, knock):
    standing = [frame(0, (1, 300, 150), light=1 - n / 50, knock=knock) for n in range(8)]
    found = detected(written(tmp_path, standing, [frame(0), frame(0, light=0.7)]))
    assert [is_around(box, 300, 150) for box in found["bbox"]] == [True] * 8


def test_a_caption_over_a_dark_scene_is_no_animal(tmp_path):
    burst = [frame(0, caption=text) for text in ("M 1/10", "M 2/10", "888888888888")]
    for pixels in burst:
        pixels[36:200] = 10
    assert detected(written(tmp_path, burst)).empty


def test_ground_that_has_changed_since_other_bursts_is_no_animal(tmp_path):
    earlier = frame(0)
    earlier[200:320, 420:600] = frame(3)[200:320, 420:600]
    table = written(tmp_path, [frame(0), frame(0, (1, 20, 200))], [earlier], [earlier // 10 * 9])
    assert table["path"][0] not in list(detected(table)["path"])


def test_two_animals_are_two_rows_and_share_no_name(tmp_path):
    table = written(tmp_path, [frame(0), frame(0, (1, 20, 30), (2, 400, 300))])
    found = detected(table.assign(identity="Ada"))
    assert sorted(
        is_around(box, 20, 30) - is_around(box, 400, 300) * 2 for box in found["bbox"]
    ) == [-2, 1]
    assert found[["identity", "frame_identity"]].to_numpy().tolist() == [["", "Ada"]] * 2
    assert found["id"].is_unique


def test_no_file_is_lost(tmp_path):
    """A copy, a frame with no partner, and three kinds of unreadable file."""
    table = written(tmp_path / "in", walk(0, 1, (20, 440)), [frame(5, (1, 20, 20))])
    whole = Path(table["path"][0]).read_bytes()
    for name, content in {"copy": whole, "cut": whole[:9000], "text": b"hello"}.items():
        (tmp_path / f"in/{name}.jpg").write_bytes(content)
    more = [str(tmp_path / f"in/{name}.jpg") for name in ("copy", "cut", "text", "gone")]
    found = detected(pd.DataFrame({"path": [*table["path"], *more]}), tmp_path / "out")
    assert list(found["path"]) == [*table["path"][:2], more[0]]
    assert list(read_csv(tmp_path / "out/skipped.csv")["path"]) == [table["path"][2], *more[1:]]


@pytest.mark.parametrize("content", [None, b"hello"])
def test_a_folder_with_no_animal(run, content):
    written(Path("in"), [frame(0), frame(0, light=0.5)])
    for file in Path("in").iterdir() if content else []:
        file.write_bytes(content)
    assert "Use " not in run("detect", "in", "--detector", "motion", "--out", "out").out
    assert len(read_csv("out/skipped.csv" if content else "out/empty.csv")) == 2


@pytest.fixture
def season(tmp_path):
    """Animal 1 passes both stations."""
    written(tmp_path / "season/north", walk(0, 1), walk(0, 2, top=90), [frame(0, light=0.6)])
    written(tmp_path / "season/south", walk(1, 1), walk(1, 3, top=90))
    return tmp_path / "season"


def test_the_command(run, season, open_page):
    before = contents_of(season)
    command = "detect", season, "--detector", "motion", "--out", "found"
    assert "stations" in run(*command).err
    table = wildmatch.load("found").to_frame()
    assert list(table["station"]) == ["north"] * 6 + ["south"] * 6
    assert set(table["identity"]) == {""}
    page = open_page(Path("found"))
    assert page.locator("main img").count() == 13
    assert "--force" in run(*command, status=2).err
    run(*command, "--force", "--folders", "individuals")
    assert set(read_csv("found/metadata.csv")["identity"]) == {"north", "south"}
    assert read_run(Path("found"))["extracted"] == {"motion": 0}
    assert "boxes or masks already" in run("detect", "found", status=2).err
    assert contents_of(season) == before


def test_a_users_table_is_not_replaced(run, season):
    Path("found").mkdir()
    Path("found/metadata.csv").write_bytes(mine := b"path\nmine.jpg\n")
    run("detect", season, "--detector", "motion", "--out", "found", "--force", status=2)
    lock = {} if sys.platform == "win32" else {".wildmatch.lock": b""}
    assert contents_of("found") == {"metadata.csv": mine, **lock}


@pytest.mark.parametrize("option", [{"detector": "x"}, {"min_confidence": 2}, {"folders": "x"}])
def test_bad_options(season, option):
    with pytest.raises(InputError, match=next(iter(option)).replace("_", "-")):
        wildmatch.detect(season, **option)


def test_an_interrupted_run_resumes(season, empty_cache, monkeypatch):
    compare, calls = movements._Comparing.__call__, []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return compare(*arguments)

    monkeypatch.setattr(movements._Comparing, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        detected(season, threads=1)
    assert len(detected(season, threads=1)) == 12
    assert len(calls) == 3


def test_workers_give_the_same(season, empty_cache, caplog):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        spread = detected(season, scheduler=client)
    assert "could not be done by the workers" not in caplog.text
    shutil.rmtree(empty_cache)
    assert spread.equals(detected(season))


def test_identify_finds_the_animals_of_a_season_and_not_its_stations(run, season, monkeypatch):
    use(monkeypatch)
    assert "whole frames" in run("identify", season, "--out", "r", *NO_WEIGHTS_FLAGS).err
    answers = read_csv("r/identities.csv")
    assert pd.factorize(answers["identity"])[0].tolist() == np.repeat([0, 1, 0, 2], 3).tolist()
    assert list(read_csv("r/skipped.csv")["path"]) == ["north/3-0.jpg"]


def test_match_keeps_every_named_frame_and_an_index_does_the_same(season, tmp_path, monkeypatch):
    use(monkeypatch)
    known = written(tmp_path / "known", walk(2, 1), walk(2, 3, top=90), [frame(2, light=0.6)])
    known["identity"] = [*"AAABBBC"]
    result = wildmatch.match(known, season, **NO_WEIGHTS)
    assert list(result.gallery["identity"]) == list(known["identity"])
    assert list(result.to_frame(1)["identity"][6:]) == [*"AAABBB"]
    assert wildmatch.Index(known, **NO_WEIGHTS).search(season).to_frame().equals(result.to_frame())


def test_only_whole_frames_are_taken_for_them(real_data, drawn):
    folders = [drawn, *(table.parent for table in sorted(real_data.glob("*/metadata.csv")))]
    found = [folder.name for folder in folders if are_whole_frames(wildmatch.load(folder))]
    assert found == ["snowleopard", "trail"]
