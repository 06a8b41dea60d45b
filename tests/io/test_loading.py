import unicodedata
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

import wildmatch
from wildmatch import InputError
from wildmatch.io.photos import animals, dates, locate, sides
from wildmatch.io.tables import write_table

ROWS = [
    ["path", "identity", "split"],
    ["a.jpg", "007", "database"],
    ["b é.jpg", "7", "database"],
    ["c.jpg", "Žofie", "query"],
    ["d.jpg", "1E5", "query"],
    ["e.jpg", "Nan", "query"],
]


def text(rows=ROWS, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def load_bytes(folder, content, **options):
    (folder / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return wildmatch.load(folder / "t.csv", **options)


def touch(folder, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()


@pytest.mark.parametrize(
    "content",
    [
        text(),
        text(separator=";", end="\r\n").encode("utf-8-sig"),
        text(separator="\t").encode("utf-16"),
        text(end="\r").encode("cp1252"),
        "Lynx survey, 2024\n\n" + text(end="\n,,\n"),
        "sep=;\n" + text(separator=" ; "),
        text([["File Name", "Individual", "SPLIT"], *ROWS[1:]]),
        text().replace("database", "Train").replace("query", "test"),
        text([[f'"{cell}"' for cell in row] for row in ROWS], ";"),
        '"Lynx, file, 2024";;\n' + text(separator=";"),
        text([[*row, "weight, kg"] for row in ROWS], ";"),
        text([["weight, kg", *row[::-1]] for row in ROWS], "\t"),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, content):
    assert load_bytes(tmp_path, content).table[ROWS[0]].to_numpy().tolist() == ROWS[1:]


@pytest.mark.parametrize("name", ["Zoë", "Šárka", "雪豹", "Рысь", "Ñu–1", "🐆", "aÉb", "x½"])  # noqa: RUF001
def test_utf8_is_never_taken_for_another_encoding(tmp_path, name):
    assert list(load_bytes(tmp_path, f"path,identity\na.jpg,{name}\n").table["identity"]) == [name]


@pytest.mark.parametrize("name", ["Zoë", "José", "Müller", "Bjørn", "Niña", "João", "Šárka"])
def test_one_row_in_windows_1252(tmp_path, name):
    content = f"path,identity\na.jpg,{name}\n".encode("cp1252")
    assert list(load_bytes(tmp_path, content).table["identity"]) == [name]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Čert", "cp1250"), ("Michał", "cp1250"), ("Барсик", "cp1251"), ("Hélène", "cp1252")],
)
def test_letters_that_can_be_read_in_two_ways_are_refused(tmp_path, name, encoding):
    with pytest.raises(InputError, match=rf"t\.csv, row 3.*{name}.*CSV UTF-8"):
        load_bytes(tmp_path, f"path,identity\na.jpg,Tom\nb.jpg,{name}\n".encode(encoding))


def test_xlsx(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (["Survey"], [], ["path", "label", "date"], ["a.jpg", 7, datetime(2014, 2, 1)]):
        sheet.append(row)
    book.save(tmp_path / "metadata.xlsx")
    photos = wildmatch.load(tmp_path)
    assert list(photos.table["identity"]) == ["7"]
    assert list(dates(photos)) == [datetime(2014, 2, 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header row"),
        (b"\xff\xd8\xff\x00\x81" * 9, "CSV"),
        ("name,who\na.jpg,x\n", "--column path=NAME"),
        ("path,identity\n", "lists no photos"),
        ("path,identity\na.jpg,x\nb.jpg,x,y\n", "row 3.*more cells"),
        ('path,identity\na.jpg,"x\nb.jpg,y\n', "row 2.*never closed"),
        ("path,identity,identity\na.jpg,x,y\n", "two columns"),
    ],
)
def test_a_bad_table_is_refused_by_name(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        load_bytes(tmp_path, content)


def test_columns_can_be_named_and_rows_selected(tmp_path):
    content = "Foto,Tier,label,dataset\na.jpg,x,cat,A\nb.jpg,y,cat,B\n"
    columns = {"path": "foto", "identity": "Tier"}
    photos = load_bytes(tmp_path, content, columns=columns, where={"dataset": "B"})
    assert photos.table[["path", "identity", "label"]].to_numpy().tolist() == [
        ["b.jpg", "y", "cat"]
    ]
    with pytest.raises(InputError, match="A, B"):
        load_bytes(tmp_path, content, columns=columns, where={"dataset": "C"})


def test_unlabelled_names(tmp_path, caplog):
    names = ["", "NA", "N/A", "?", "unknown", "Unidentified", "Leopard_Unknown_NA"]
    content = "path,identity\n" + "".join(f"{i}.jpg,{name}\n" for i, name in enumerate(names))
    assert list(load_bytes(tmp_path, content).table["identity"]) == [""] * 6 + names[-1:]
    assert "--unlabelled" in caplog.text
    assert set(load_bytes(tmp_path, content, unlabelled=names[-1:]).table["identity"]) == {""}


def test_a_repeated_row_is_dropped_and_a_second_box_is_a_second_animal(tmp_path, caplog):
    content = 'path,bbox\na.jpg,"[0,0,5,5]"\na.jpg,"[0,0,5,5]"\na.jpg,"[5, 1, 4, 2.5]"\n'
    photos = load_bytes(tmp_path, content)
    assert list(photos.table["id"]) == ["a.jpg", "a.jpg#2"]
    assert [animal.box for animal in animals(photos)] == [(0, 0, 5, 5), (5, 1, 9, 3.5)]
    assert "row 3" in caplog.text


@pytest.mark.parametrize("box", ["1 2 3", "0 0 0 5", "0.1 0.2 0.5 0.5", "0 0 inf 4"])
def test_a_bad_box_names_its_row(tmp_path, box):
    with pytest.raises(InputError, match="row 2: the bbox"):
        animals(load_bytes(tmp_path, f"path,bbox\na.jpg,{box}\n"))


def test_a_wildlife_datasets_frame(tmp_path):
    frame = pd.DataFrame(
        {
            "image_id": [4, 5],
            "identity": [12.0, np.nan],
            "path": ["a.jpg", "b.jpg"],
            "bbox": [np.array([1, 2, 3, 4]), np.nan],
            "segmentation": [{"size": [2, 2], "counts": b"04"}, None],
            "date": pd.to_datetime(["2014-02-01", None]),
            "original_split": ["train", "test"],
        },
        index=[9, 9],
    )
    photos = wildmatch.load(frame, root=tmp_path)
    assert [list(side.table["id"]) for side in sides(photos)] == [["4"], ["5"]]
    assert list(photos.table["identity"]) == ["12", ""]
    assert animals(photos)[0].box == (1, 2, 4, 6)
    assert animals(photos)[0].mask == '{"size": [2, 2], "counts": "04"}'
    assert dates(photos)[0] == datetime(2014, 2, 1)


@pytest.mark.parametrize(
    ("files", "identities", "split"),
    [
        (["a.JPG", "b.webp"], ["", ""], None),
        (["x/a.jpg", "x/left/b.tif", "y/c.png"], ["x", "x", "y"], None),
        (["images/x/a.jpg", "images/y/b.jpg"], ["x", "y"], None),
        (["gallery/x/a.jpg", "query/b.jpg"], ["x", ""], ["database", "query"]),
    ],
)
def test_folders(tmp_path, files, identities, split):
    clutter = [
        "._a.jpg",
        ".DS_Store",
        "Thumbs.db",
        "x/a.mp4",
        "runs/1/run.json",
        "runs/1/sweep.png",
    ]
    touch(tmp_path, *files, *clutter)
    table = wildmatch.load(tmp_path).table
    assert list(table["path"]) == files
    assert list(table["identity"]) == identities
    assert (list(table["split"]) if "split" in table else None) == split


def test_paths_are_found_however_they_are_spelled(tmp_path):
    decomposed = unicodedata.normalize("NFD", "Žofie/é.jpg")
    touch(tmp_path, decomposed, "Card 1/A.JPG", "Card 1/B.JPG", "Card 2/B.JPG")
    content = f"path\nŽofie/é.jpg\ncard 1\\a.jpg\nA.JPG\n{tmp_path}/Card 2/B.JPG\nno/ne.jpg\n"
    *found, missing = locate(load_bytes(tmp_path, content))
    expected = [decomposed, "Card 1/A.JPG", "Card 1/A.JPG", "Card 2/B.JPG"]
    assert all(file.samefile(tmp_path / path) for file, path in zip(found, expected, strict=True))
    assert missing is None
    with pytest.raises(InputError, match=r"Card 1.B\.JPG or .*Card 2.B\.JPG"):
        locate(load_bytes(tmp_path, "path\nB.JPG\n"))


def test_formulas_stay_text_and_survive_a_round_trip(tmp_path):
    names = ["=SUM(A1)", "+x", "@a", "-b", "'=quoted", "<b>", "-3", 'a,"b"', "'tis"]
    write_table(tmp_path / "t.csv", pd.DataFrame({"path": list("abcdefghi"), "identity": names}))
    assert "a,'=SUM(A1)" in (tmp_path / "t.csv").read_text()
    assert list(wildmatch.load(tmp_path / "t.csv").table["identity"]) == names
