"""study.sqlite holds all that a person gave, and is never taken for less than it was."""

import shutil
from pathlib import Path

import pytest

import wildmatch
from tests.detection.scenes import frame, walk
from tests.helpers import NO_WEIGHTS, contents_of, read_csv


def alone(study="study", into="restored"):
    Path(into).mkdir()
    shutil.copy(f"{study}/study.sqlite", into)
    return wildmatch.Study(into)


def test_the_database_alone_gives_the_same_exports_and_guesses(run, study):
    rows = (f"S{n},{1000 * n},0,2024-02-02,2024-06-28" for n in range(1, 6))
    Path("dated.csv").write_text("\n".join(["station,x,y,start,end", *rows]))
    run("add", "study", "--stations", "dated.csv", "--session", 2024)
    restored = alone()
    for name in ("study", "restored"):
        run("export", name, "--to", "mark", "--occasion", "14d", "--out", f"{name}.inp")
    assert "/* Raja */ 00101010000 1;" in Path("restored.inp").read_text()
    assert Path("restored.inp").read_bytes() == Path("study.inp").read_bytes()
    assert restored.to_frame().equals(study.to_frame())
    assert restored.census() == study.census()


def test_stills_are_taken_from_their_clips_again(run):
    from tests.detection.test_clips import filmed

    filmed(Path("in/a.mp4"), [frame(0)] * 4 + walk(0, 1, range(20, 460, 55)))
    filmed(Path("in/none.mp4"), [frame(0)] * 4)
    study = wildmatch.Study("study")
    assert study.add("in", detector="motion", preset="fast", **NO_WEIGHTS)["photos"] == 3
    before = wildmatch.load(study)
    stills = [(before.root / path).read_bytes() for path in before.table["path"]]
    restored = alone()
    study.close()
    shutil.rmtree("study")
    after = wildmatch.load(restored)
    assert [(after.root / path).read_bytes() for path in after.table["path"]] == stills
    assert restored.add("in", detector="motion")["photos"] == 0
    restored.restore(restored.empty_frames()["id"])
    assert restored.to_frame()["clip"].iloc[-1].endswith("none.mp4")


@pytest.mark.parametrize("kept", [0, 50, 4096, -4096, -100])
def test_a_database_that_is_cut_short_is_refused(run, study, kept):
    file = Path("study/study.sqlite")
    file.write_bytes(file.read_bytes()[:kept])
    before = contents_of("study")
    for command in (["add", "study", "new.csv"], ["stats", "study"], ["history", "study"]):
        said = run(*command, status=2).err
        assert "study.sqlite is damaged" in said
        assert "before-add.sqlite" in said
    assert contents_of("study") == before


@pytest.mark.usefixtures("without_matching")
def test_a_copy_is_kept_from_before_each_add(run, study, drawn):
    study.name(19, "Raja")
    study.add(drawn / "cat-07/1.jpg")
    study.close()
    Path("study/study.sqlite").unlink()
    assert "has lost its study.sqlite" in run("add", "study", "new.csv", status=2).err
    first, second = sorted(Path("study/backups").iterdir())
    for backup, decisions in ((first, 1), (second, 3)):
        shutil.copy(backup, "study/study.sqlite")
        assert len(wildmatch.Study("study").history()) == decisions


@pytest.mark.usefixtures("without_matching")
def test_each_session_keeps_its_own_stations(run, study):
    def traps(session):
        run("export", "study", "--to", "secr", "--out", "c.txt", "--force")
        lines = Path(f"c-traps-{session}.txt").read_text().splitlines()[1:]
        return {line.split()[0]: line.split()[1] for line in lines}

    study.name(19, "Raja")
    first = {f"S{n}": f"{n}000" for n in range(1, 6)}
    assert traps(2025) == first
    Path("later.csv").write_text("station,x,y\nS1,7000,0\nS4,8000,0")
    run("add", "study", "new.csv", "--session", 2025, "--stations", "later.csv")
    assert (traps(2024), traps(2025)) == (first, {"S1": "7000", "S4": "8000"})

    Path("one.csv").write_text("station,x,y\nS4,9000,0")
    flags = "--stations", "one.csv", "--session", 2025
    assert "S4 from x 8000, y 0 to x 9000, y 0" in run("add", "study", *flags).out
    assert traps(2025) == {"S1": "7000", "S4": "9000"}
    run("add", "study", *flags, "--replace-stations")
    assert traps(2025) == {"S4": "9000"}
    study.correct(where={"session": 2025}, session="spring")
    assert (traps(2024), traps("spring")) == (first, {"S4": "9000"})
    assert set(study.stations()["session"]) == {"2024", "spring"}


def test_new_photos_cannot_move_the_station_of_earlier_ones(run, project):
    table = read_csv(project / "known.csv")
    for name, rows, x in (("a", table[:3], 500), ("b", table[3:6], 900)):
        rows.to_csv(f"{name}.csv", index=False)
        Path(f"{name}-xy.csv").write_text(f"station,x,y\nS1,{x},700")
    run("add", "s", "a.csv", "--root", project, "--stations", "a-xy.csv")
    command = "add", "s", "b.csv", "--root", project, "--stations", "b-xy.csv"
    assert "--session" in run(*command, status=2).err
    run(*command, "--session", "next")
    assert list(wildmatch.Study("s").stations()["x"]) == [500, 900]
