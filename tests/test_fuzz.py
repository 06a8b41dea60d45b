"""Every parser, on damaged copies of sound input: it reads them, or raises its own error."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import wildmatch
from wildmatch import InputError, ops
from wildmatch.io import detections
from wildmatch.io.dates import parse_date
from wildmatch.io.regions import decode_mask, encode_mask, parse_box
from wildmatch.io.times import parse_duration
from wildmatch.models.tuned import read_model
from wildmatch.openset.paper.thresholds import read_config

STORED = Path(__file__).parent / "formats/1"
PIECES = [
    *(bytes([byte]) for byte in b"\0\n\"',;:-.[]{}09e \xff"),
    b"null",
    b"9" * 25,
    b"[]",
    b"NaN",
]


def mutations(content, count, within=None):
    random = np.random.default_rng(0)
    for _ in range(count):
        changed = bytearray(content)
        for _ in range(random.integers(1, 3)):
            at, piece = (
                random.integers(within or len(content)),
                PIECES[random.integers(len(PIECES))],
            )
            changed[at : at + random.choice([0, 1, len(piece), 5])] = piece
        yield bytes(changed[: random.integers(len(changed))] if random.random() < 0.05 else changed)


def other_values(value):
    """The same JSON, with one value in turn of another type or gone."""
    yield from (None, "x", -1, [], {})
    if isinstance(value, dict):
        for key in value:
            yield {name: one for name, one in value.items() if name != key}
            yield from (value | {key: other} for other in other_values(value[key]))


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (lambda text: parse_date(text, True), "14.07.2014 10:00:00"),
        (parse_date, "14 Jul 2014 10:00+02:00"),
        (parse_date, "41834.5"),
        (parse_box, "[1, 2.5, 30, 40]"),
        (lambda text: parse_duration(text, "--gap"), "30min"),
        (lambda text: decode_mask(text, (9, 9)), encode_mask(np.eye(9))),
        (lambda text: decode_mask(text, (9, 9)), "{'size': [9, 9], 'counts': [40, 1, 40]}"),
        (lambda text: decode_mask(text, (9, 9)), "[[1, 1, 8, 1, 4, 8]]"),
    ],
)
def test_cells(parse, text):
    assert parse(text)
    for changed in mutations(text.encode(), 400):
        with suppress(ValueError):
            parse(changed.decode("latin-1"))


def test_compressed_runs_are_read_as_pycocotools_wrote_them():
    random = np.random.default_rng(0)
    for share in (0, 0.001, 0.1, 0.5, 0.999, 1):
        inside = random.random((70, 90)) < share
        assert np.array_equal(decode_mask(encode_mask(inside), (90, 70)), 255 * inside)


def scored(path):
    bank = ops.Bank.load(path)
    return ops.score_pairs(bank, bank, [[0]] * len(bank))


READERS = {
    "split.csv": lambda: wildmatch.load("split.csv"),
    "split.json": lambda: wildmatch.load("split.csv"),
    "config.json": lambda: read_config("config.json"),
    "photos.bank": lambda: scored("photos.bank"),
    "match/run.json": lambda: wildmatch.evaluate("match").to_frame(),
    "match/scores.npz": lambda: wildmatch.evaluate("match").to_frame(),
    "matcher/model.json": lambda: read_model(Path("matcher")),
    "decisions.csv": lambda: wildmatch.enrol(
        "identify", "x.csv", decisions="decisions.csv", force=True
    ),
    "gallery.json": lambda: wildmatch.enrol("identify", "x.csv", gallery="gallery.csv", force=True),
    "md.json": lambda: detections._read(Path("md.json")),
}


@pytest.mark.parametrize("name", READERS)
def test_files(tmp_path, monkeypatch, name):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    box = {"category": "1", "conf": 0.9, "bbox": [0.1, 0.1, 0.5, 0.5]}
    Path("md.json").write_text(json.dumps({"images": [{"file": "a.jpg", "detections": [box]}]}))
    READERS[name]()
    content = Path(name).read_bytes()
    damaged = list(mutations(content, 30))
    if name.endswith(".json"):
        others = [json.dumps(other).encode() for other in other_values(json.loads(content))]
        damaged += others[:: 1 + len(others) // 100]
    for changed in damaged:
        Path(name).write_bytes(changed)
        with suppress(InputError):
            READERS[name]()


@pytest.mark.parametrize("depth", [800, 200_000])  # Python parses the first, and fails later.
@pytest.mark.parametrize(
    "name",
    ["index/index.json", *(one for one in READERS if one.endswith(".json") and one != "md.json")],
)
def test_deeply_nested_json(tmp_path, monkeypatch, name, depth):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    shutil.copytree(STORED.with_name("index-2"), "index")
    content = Path(name).read_text("utf-8").rstrip().removesuffix("}")
    Path(name).write_text(f'{content}, "more": {"[" * depth}{"]" * depth}}}', "utf-8")
    with pytest.raises(InputError, match=f"{Path(name).name}.*nested too deeply"):
        READERS.get(name, lambda: wildmatch.Index.load("index"))()


def test_a_deeply_nested_header(tmp_path):
    header = b"[" * 200_000
    (file := tmp_path / "photos.bank").write_bytes(len(header).to_bytes(8, "little") + header)
    with pytest.raises(InputError, match=r"photos\.bank is damaged.*nested too deeply"):
        ops.Bank.load(file)
