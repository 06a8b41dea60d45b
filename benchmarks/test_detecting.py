"""From whole camera-trap frames to animals, on the snow leopards."""

import json
import shutil
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wildmatch
from benchmarks.large_frames import mostly_empty, one_encounter
from benchmarks.measuring import peak_memory, timed
from tests.helpers import read_csv
from wildmatch.io.regions import parse_box
from wildmatch.parallel import map_in_threads


@pytest.fixture
def frames(real_data):
    """With whole paths. `motion_box` only judges the detector, which does not read it."""
    table = read_csv(real_data / "snowleopard/metadata.csv")
    return table.assign(path=[str(real_data / "snowleopard" / path) for path in table["path"]])


def overlap(one, other):
    one, other = (np.array(parse_box(box)) for box in (one, other))
    shared = (np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0).prod()
    return shared / ((one[2:] - one[:2]).prod() + (other[2:] - other[:2]).prod() - shared)


@pytest.mark.parametrize("detector", ["motion", "auto"])
def test_boxes(report, frames, detector):
    found = wildmatch.detect(frames, detector=detector).to_frame().query("motion_box != ''")
    is_right = np.array(list(map(overlap, found["bbox"], found["motion_box"]))) >= 0.3
    right, boxed = found["path"][is_right].nunique(), (frames["motion_box"] != "").sum()
    report(f"IoU of 0.3 on {right} of {boxed} frames, {right / boxed:.1%} (at least 90%)")
    assert right >= 0.9 * boxed


def painted_out(burst):
    """Its first frame whose cat can be covered by the same place in another. None if none can."""
    boxes = {p: np.add(parse_box(b), [-60, -60, 60, 60]).clip(0).astype(int) for p, b in burst if b}
    for path, (left, top, right, bottom) in boxes.items():
        for other, box in boxes.items():
            if (box[:2] >= [right, bottom]).any() or (box[2:] <= [left, top]).any():
                pixels = cv2.imread(path)
                pixels[top:bottom, left:right] = cv2.imread(other)[top:bottom, left:right]
                return pixels
    return None


def median(camera):
    pictures = [cv2.imread(path) for path, _ in camera]
    pictures = [one for one in pictures if one.shape == pictures[0].shape]
    return np.median(pictures, axis=0).astype(np.uint8) if len(pictures) >= 6 else None


@pytest.mark.parametrize("detector", ["motion", "auto"])
def test_empty_frames(report, frames, tmp_path, detector):
    listed = []
    for make in (painted_out, median):
        made, out = [], tmp_path / make.__name__
        for _, group in frames.groupby(["station", "camera"] + ["encounter"] * (make != median)):
            if (pixels := make(group[["path", "motion_box"]].to_numpy())) is not None:
                cv2.imwrite(path := f"{out}-{len(made)}.jpg", pixels)
                made.append({**group.iloc[-1], "path": path, "motion_box": ""})
        wildmatch.detect(pd.concat([frames, pd.DataFrame(made)]), out, detector=detector)
        empty = set(read_csv(out / "empty.csv")["path"])
        listed += (own := [one["path"] in empty for one in made])
        report(
            f"{make.__name__}: {sum(own)} of {len(own)} are listed as empty, "
            f"and {len(empty) - sum(own)} of the {len(frames)} frames with a cat"
        )
    assert np.mean(listed) >= 0.9


@pytest.mark.parametrize("detector", ["motion", "auto"])
def test_birds_and_real_empty_frames(report, real_data, detector):
    table = read_csv(real_data / "trail/metadata.csv")
    given = wildmatch.load(table.drop(columns=["empty", "detector_box"]), root=real_data / "trail")
    is_kept = table["path"].isin(wildmatch.detect(given, detector=detector).table["path"])
    animals, empty = (is_kept[table["empty"] == value] for value in "01")
    report(f"kept {animals.sum()} of {len(animals)} animals, {empty.sum()} of {len(empty)} empty")
    assert animals.mean() >= 0.95
    assert empty.mean() <= 0.1


def decode(path):
    with Image.open(path) as image:
        image.load()


def cpu_seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


def test_adding_large_frames(report, frames, empty_cache, tmp_path):
    """Its 5,000 frames take 12 GB."""
    card, study = mostly_empty(frames, tmp_path / "card", 100), wildmatch.Study(tmp_path / "study")
    decoding = cpu_seconds(lambda: list(map(decode, card["path"])))
    taken = cpu_seconds(lambda: study.add(card, threads=1))
    report(f"{taken:.0f} CPU s for {len(card)} frames, {taken / decoding:.1f} times decoding (1)")
    assert taken <= decoding


def test_adding_a_long_encounter(report, frames, empty_cache, tmp_path):
    """The first round loads the networks."""
    seconds = {}
    for count in (10, 30, 300):
        card = one_encounter(frames, tmp_path / f"card-{count}", count)
        add = partial(wildmatch.Study(tmp_path / f"study-{count}").add, card, threads=1)
        shutil.rmtree(empty_cache, ignore_errors=True)
        seconds[count] = cpu_seconds(add)
    report(f"{seconds[30]:.1f} CPU s for 30 frames, and {seconds[300]:.1f} for 300")
    assert seconds[300] < 10 * seconds[30]


def test_time(report, frames, empty_cache):
    detect = wildmatch.detect
    decoding = min(timed(lambda: map_in_threads(decode, frames["path"], 2))[1] for _ in range(3))
    _, taken = timed(lambda: detect(frames, detector="motion", threads=2))
    report(f"{taken:.2f} s, {taken / decoding:.1f} times as long as decoding (at most 3)")
    assert taken <= 3 * decoding


def test_memory(report, frames, empty_cache, tmp_path):
    """The copies stand for further cameras."""
    peaks = []
    for copies in (1, 10):
        table = pd.concat([frames] * copies, ignore_index=True)
        for row, path in enumerate(table["path"]):
            copy = tmp_path / f"{copies}-{row}.jpg"
            copy.write_bytes(Path(path).read_bytes() + copy.name.encode())
            table.loc[row, ["path", "camera"]] = (
                str(copy),
                f"{table['camera'][row]}-{row // len(frames)}",
            )
        with peak_memory() as peak:
            wildmatch.detect(table, detector="motion", threads=2)
        peaks.append(peak[0] / 1e6)
    report(f"{peaks[0]:.0f} MB, and {peaks[1]:.0f} MB for ten times the frames")
    assert peaks[1] < 1.25 * peaks[0]


def test_encounters_of_the_rarer_cats(report, frames):
    result = wildmatch.match(frames, leave_one_out=True, by="encounter", backbone="dinov2-small")
    truth = frames.groupby("encounter")["identity"].first()
    truth = truth[(truth != frames["identity"].mode()[0]) & truth.duplicated(keep=False)]
    best = result.encounters.query("rank == 1").set_index("encounter")["identity"]
    right = (best.reindex(truth.index) == truth).sum()
    report(f"{right} of {len(truth)} encounters (at least 17)")
    assert right >= 17


def test_matching_from_raw_frames(report, frames):
    result = wildmatch.match(frames, leave_one_out=True, backbone="dinov2-small")
    asked = result.photos["query"].to_frame()
    visits = asked.groupby(["identity", "station"])["encounter"].transform("nunique")
    across = result.is_right[visits[result.is_right.index] == 1]
    metrics = result.metrics
    report(
        f"top-1 {metrics['top1']:.1%} (at least 65%), balanced {metrics['balanced_top1']:.1%}; "
        f"{across.mean():.1%} of the {len(across)} that must be matched across stations; "
        f"{json.dumps(result.record['station_check'])}"
    )
    assert metrics["top1"] >= 0.65


@pytest.mark.parametrize("mask", ["auto", "none"])
def test_zebras_pasted_on_a_few_backgrounds(report, real_data, frames, tmp_path, mask):
    """No zebra is seen twice, so that only a background can match. Used whole, they do."""
    zebras = read_csv(real_data / "zebra/metadata.csv").groupby("identity").head(1)[:32]
    cameras = sorted(frames.groupby(["station", "camera"]), key=lambda one: -len(one[1]))[:4]
    scenes = [median(group[["path", "motion_box"]].to_numpy()[:6]) for _, group in cameras]
    random, rows = np.random.default_rng(0), []
    for place, (path, name) in enumerate(zebras[["path", "identity"]].to_numpy()):
        pixels = scenes[place % 4].copy()
        zebra = cv2.resize(cv2.imread(str(real_data / "zebra" / path)), (480, 300))
        body = cv2.ellipse(np.zeros((300, 480), np.uint8), (240, 150), (230, 130), 0, 0, 360, 1, -1)
        left, top = random.integers(0, [800, 380])
        pixels[top : top + 300, left : left + 480][body > 0] = zebra[body > 0]
        cv2.imwrite(file := str(tmp_path / f"{place}.jpg"), pixels)
        rows.append({"path": file, "identity": name, "station": place % 4, "encounter": place})
    result = wildmatch.match(
        pd.DataFrame(rows), leave_one_out=True, backbone="dinov2-small", preset="fast", mask=mask
    )
    found = result.record["station_check"]
    error = 1.96 * np.sqrt(found["chance"] * (1 - found["chance"]) / found["encounters"])
    report(
        f"{found['own_station']:.0%} from their station; chance {found['chance']:.0%} ± {error:.0%}"
    )
    assert (found["own_station"] > found["chance"] + error) == found["suspect"] == (mask == "none")
