"""Other programs' files, as their specifications and source describe them."""

import json
import logging
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import wildmatch
from wildmatch import InputError
from wildmatch.io.photos import animals, dates, locate
from wildmatch.shell import quoted

BOX = "[10, 20, 50, 40]"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "wildmatch")


def photos_at(*paths, **options):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (200, 100)).save(path, "JPEG", **options)


def load(content, name="t.csv", **options):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return wildmatch.load(name, **options)


def cells(photos, names):
    return photos.table[names.split()].to_numpy().tolist()


def package(media, observations):
    Path("deployments.csv").write_text("deploymentID,locationID,locationName\nd1,l1,Ridge\nd2,l2,")
    Path("media.csv").write_text(media)
    Path("observations.csv").write_text(observations)
    names = "deployments", "media", "observations"
    resources = [{"name": name, "path": f"{name}.csv"} for name in names]
    Path("datapackage.json").write_text(json.dumps({"resources": [*resources, {"name": "more"}]}))
    return wildmatch.load(".")


def test_camtrap_dp(caplog):
    photos_at("media/1.jpg", "media/2.jpg", "media/3.jpg", "copies/4.jpg", "media/5.jpg")
    photos = package(
        """mediaID,deploymentID,timestamp,filePath,fileName
        m1,d1,2021-04-05T23:30:00+02:00,media/1.jpg,
        m2,d1,2021-04-05T23:30:05+02:00,media/2.jpg,
        m3,d1,2021-04-05T23:30:09+02:00,media/3.jpg,
        m4,d2,2021-04-05T23:30:00+02:00,https://example.org/assets/77/file,4.jpg
        m5,d2,2021-04-06T10:00:00+02:00,media/5.jpg,""",
        "observationID,deploymentID,mediaID,eventID,eventStart,eventEnd,observationType,"
        """individualID,bboxX,bboxY,bboxWidth,bboxHeight
        o1,d1,,e1,2021-04-05T23:30:00+02:00,2021-04-05T23:30:09+02:00,animal,F1,,,,
        o2,d1,m1,e1,,,animal,NA,0.05,0.2,0.25,0.4
        o3,d1,m3,e1,,,blank,,,,,
        o4,d2,m5,e2,,,animal,F1,,,,
        o5,d2,m5,e2,,,animal,M2,,,,""",
    )
    assert cells(photos, "path identity bbox station encounter frame_identity") == [
        ["media/1.jpg", "F1", BOX, "Ridge", "e1", ""],
        ["media/2.jpg", "F1", "", "Ridge", "e1", ""],
        ["copies/4.jpg", "", "", "l2", "", ""],
        ["media/5.jpg", "", "", "l2", "e2", "F1_&_M2"],
    ]
    assert dates(photos).iloc[0] == datetime(2021, 4, 5, 23, 30)
    assert "1 row (blank)" in caplog.text
    assert "path from filePath" in photos.account.lines()[0]
    assert cells(wildmatch.load("observations.csv"), "id") == cells(photos, "id")
    Path("media.csv").unlink()
    with pytest.raises(InputError, match=r"names media\.csv"):
        wildmatch.load(".")


def test_camtrap_dp_before_version_1():
    photos = package(
        "mediaID,deploymentID,sequenceID,timestamp,filePath\nm1,d1,s1,,1.jpg\nm2,d1,s1,,2.jpg",
        "observationID,deploymentID,sequenceID,observationType,individualID\no1,d1,s1,animal,F1",
    )
    assert cells(photos, "identity encounter") == [["F1", "s1"]] * 2


def test_wildbook(caplog):
    photos_at("up/a.jpg", "up/b.jpg", "up/c.jpg")
    fields = "mediaAsset0 MediaAsset1 locationID year month day hour minutes individualID"
    header = ",".join(f"Encounter.{field}" for field in fields.split()) + ",Annotation1.bbox\n"
    rows = (
        f'a.jpg,b.jpg,S,2021,4,5,0,7,F1,"{BOX}"\nc.jpg,,S,2021,4,6,-1,,,\nd.jpg,,,2019,,,,,M2,\n,,S'
    )
    photos = load(header + rows)
    assert cells(photos, "path identity date bbox") == [
        ["up/a.jpg", "F1", "2021-04-05 00:07:00", ""],
        ["up/b.jpg", "F1", "2021-04-05 00:07:00", BOX],
        ["up/c.jpg", "", "2021-04-06", ""],
        ["d.jpg", "M2", "", ""],
    ]
    assert photos.table["encounter"].nunique() == 3
    assert "a year but no day (row 4)" in caplog.text
    with pytest.raises(InputError, match=r"row 2.*no date"):
        load(header + "a.jpg,,S,2021,14,5")


def test_miewid_and_wbia():
    photos_at("images/train/1.jpg", "images/test/1.jpg")
    table = (
        "name,file_name,file_path,x,y,w,h,theta\n____,1.jpg,/srv/images/test/1.jpg,10,20,50,40,0"
    )
    assert cells(load(table), "path identity bbox") == [["images/test/1.jpg", "", BOX]]
    annotation = {"image_id": 7, "bbox": [10, 20, 50, 40], "category_id": 0, "theta": 0.5}
    annotation |= {"name": "Ada", "segmentation": [[10, 20, 60, 20, 60, 60, 10, 60]]}
    content = {
        "images": [{"id": 7, "file_name": "1.jpg", "date_captured": "2016/01/30 12:00:00"}],
        "annotations": [annotation],
        "categories": [{"id": 0, "name": "leopard"}],
    }
    photos = load(content, "annotations/instances_train.json")
    assert cells(photos, "identity bbox theta species") == [["Ada", BOX, "0.5", "leopard"]]
    assert locate(photos)[0].samefile("images/train/1.jpg")
    assert animals(photos)[0].mask is None
    assert dates(photos).iloc[0] == datetime(2016, 1, 30, 12)


@pytest.mark.parametrize("others", [["A", "B"], ["B"], [""]])
def test_one_cards_photo_never_stands_in_for_anothers(others):
    photos_at("A/1/IMG_1.JPG")
    rows = "".join(f"root,IMG_1.JPG,{card and card + chr(92) + '1'},x{card}\n" for card in others)
    photos = load("RootFolder,File,RelativePath,Individual\n" + rows)
    assert [file is not None for file in locate(photos)] == [card == "A" for card in others]


def test_camtrapr_records_from_another_computer():
    photos_at("copy/A/Zebra/1.JPG", "copy/A/Zebra/2.JPG")
    rows = [("A", 1, 1), ("A", 2, 1), ("B", 3, 1), ("B", 3, 2)]
    photos = load(
        '"","Station","Individual","DateTimeOriginal","Date","Directory","FileName"\n'
        + "".join(
            f'"1","{card}",{name},2021-04-05 06:30:00,2021-04-05,"C:/x/{card}/Zebra","{n}.JPG"\n'
            for card, name, n in rows
        )
    )
    assert cells(photos, "path identity frame_identity") == [
        ["copy/A/Zebra/1.JPG", "", "1_&_2"],
        ["C:/x/B/Zebra/1.JPG", "3", ""],
        ["C:/x/B/Zebra/2.JPG", "3", ""],
    ]
    assert set(photos.table["date"]) == {"2021-04-05 06:30:00"}


def test_hotspotter():
    photos_at("images/a.jpg", "_hsdb/computed/chips/a.jpg")
    Path("flat_table.csv").write_text(
        "# flat table\n# NumData 2\n#   ChipID,   Image,   Name,   roi[tl_x  tl_y  w  h],  theta\n"
        "   1,  a.jpg,  ____,  [ 10  20  50  40],  0.00\n   2,  a.jpg,  z1,  [0 0 9 9],  1.57"
    )
    assert cells(wildmatch.load("."), "path identity bbox theta") == [
        ["images/a.jpg", "", BOX, "0.00"],
        ["images/a.jpg", "z1", "[0, 0, 9, 9]", "1.57"],
    ]


def test_addaxai():
    photos_at("zebra/cam/1.jpg")
    header = "absolute_path,relative_path,label,bbox_left,bbox_top,bbox_right,bbox_bottom"
    rows = (
        f"C:/x,cam\\1.jpg,{label},10,20,60,60,05/04/21 06:30:00" for label in ("zebra", "person")
    )
    photos = load("\n".join([f"{header},DateTimeOriginal", *rows]))
    assert cells(photos, "path identity species bbox") == [["zebra/cam/1.jpg", "", "zebra", BOX]]
    assert dates(photos).iloc[0] == datetime(2021, 4, 5, 6, 30)
    photos_at("cards/cam/1.jpg")
    photos = load(f"{header}\n{Path('cards').absolute()},cam/1.jpg,zebra,10,20,60,60", "out/r.csv")
    assert locate(photos)[0].samefile("cards/cam/1.jpg")


def xmp(name, space, *tags):
    items = "".join(f"<li>{tag}</li>" for tag in tags)
    return f'<x xmlns:n="{space}"><n:{name}><Bag>{items}</Bag></n:{name}></x>'.encode()


def test_digikam_tags_win_over_folders():
    lightroom = "hierarchicalSubject", "http://ns.adobe.com/lightroom/1.0/"
    photos_at("Zebra/1.jpg", xmp=xmp(*lightroom, "Species|Zebra", "individual|2"))
    photos_at("Zebra/2.jpg", xmp=xmp(*lightroom, "Individual|2", "Individual|3"))
    photos_at("Zebra/3.jpg", "Zebra/4.jpg")
    sidecar = xmp("TagsList", "http://www.digikam.org/ns/1.0/", "Individual/Males/Ada")
    Path("Zebra/3.jpg.xmp").write_bytes(sidecar)
    assert cells(wildmatch.load("."), "identity frame_identity species") == [
        ["2", "", "Zebra"],
        ["", "2_&_3", ""],
        ["Ada", "", ""],
        ["", "", ""],
    ]


def found(category="1", conf=0.9, **more):
    return {"category": category, "conf": conf, "bbox": [0.05, 0.2, 0.25, 0.4], **more}


def test_megadetector(caplog):
    photos_at("sorted/animal/1.jpg", "sorted/animal/2.jpg")
    content = {
        "detection_categories": {"1": "animal", "2": "person", "4": "lynx"},
        "classification_categories": {"0": "fox", "1": "elk"},
        "images": [
            {
                "file": "D:\\card\\1.jpg",
                "detections": [found(classifications=[["1", 0.9], ["0", 0.1]])],
            },
            {
                "file": "D:\\card\\2.jpg",
                "detections": [found("4"), found("2"), found("9"), found(conf=0.1)],
            },
            {"file": "D:\\card\\3.jpg", "failure": "Failure image access", "detections": None},
        ],
    }
    expected = [["sorted/animal/1.jpg", "elk", BOX], ["sorted/animal/2.jpg", "lynx", BOX]]
    assert cells(load(content, "md.json"), "path species bbox") == expected
    assert "1 file (the detector failed" in caplog.text
    masked = wildmatch.mask(".", "o", mask="none", detections="md.json")
    assert cells(masked, "path species bbox") == expected


def test_a_moved_frame_is_not_guessed():
    photos_at("animal/1.jpg")
    images = [{"file": f"{card}/1.jpg", "detections": [found()]} for card in "AB"]
    with pytest.raises(InputError, match="--root"):
        load({"images": images}, "md.json")


def test_speciesnet_old_and_new():
    photos_at("1.jpg", "2.jpg", "3.jpg")
    zebra, family = (
        "0;mammalia;perissodactyla;equidae;equus;quagga;plains zebra",
        "0;a;b;c;;;c family",
    )
    whole = found(
        "0", label="whole_image_classification", processed_classification={"class": zebra}
    )
    predictions = [
        {
            "filepath": "1.jpg",
            "detections": [found(), found("2", label="human")],
            "prediction": zebra,
        },
        {"filepath": "2.jpg", "detections": [found(processed_classification={"class": family})]},
        {"filepath": "3.jpg", "detections": [whole, found()], "failures": ["GEOLOCATION"]},
        {"filepath": "4.jpg", "failures": ["DETECTOR"]},
    ]
    photos = load({"predictions": predictions}, "p.json")
    assert list(photos.table["species"]) == ["plains zebra", "", "plains zebra"]


def test_a_box_that_stays_put_is_no_animal(caplog):
    random, images = np.random.default_rng(0), []
    grass = random.integers(0, 255, (10, 20), np.uint8)
    for day in range(1, 8):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2021:04:0{day} 06:00:00"
        pixels = grass if day > 1 else grass[::-1, ::-1]
        Image.fromarray(pixels).resize((200, 100)).save(f"{day}.jpg", exif=exif)
        images.append({"file": f"{day}.jpg", "detections": [found()]})
    assert cells(load({"images": images}, "md.json"), "path") == [["1.jpg"]]
    assert "6 boxes of scenery" in caplog.text
    assert len(load({"images": images[:5]}, "md.json")) == 5


def test_a_clips_detection_is_taken_from_its_frame(run):
    av = pytest.importorskip("av")
    with av.open("clip.avi", "w") as container:
        stream = container.add_stream("mjpeg", 30, width=200, height=100, pix_fmt="yuvj420p")
        for number in range(9):
            pixels = np.full((100, 200, 3), 30 * number, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
    detections = [found(frame_number=number) for number in (5, 2)]
    load({"images": [{"file": "clip.avi", "frame_rate": 30, "detections": detections}]}, "md.json")
    run("prepare", "table", "md.json")
    photos = wildmatch.load("table.csv")
    assert cells(photos, "clip bbox") == [["clip.avi", BOX]] * 2
    assert [round(Image.open(file).getpixel((9, 9))[0] / 30) for file in locate(photos)] == [5, 2]


@pytest.mark.parametrize(
    "content", ["{", "7", "{}", '{"annotations": [{}], "images": []}', '{"predictions": [3]}', "[]"]
)
def test_other_json_is_refused_by_name(content):
    with pytest.raises(InputError, match=r"x\.json"):
        load(content, "x.json")


@pytest.mark.parametrize(
    ("header", "numbers", "box"),
    [
        ("x;y;w;h", "10;20;50,0;40", BOX),
        ("width;height;xmin;ymin;xmax;ymax", "200;100;10;20;60;60", BOX),
        ("bbox_x;bbox_y;bbox_width;bbox_height", "0.05;0.2;0.25;0.4", BOX),
        ("x;y;w;h", "0.5;0.5;0.2;0.2", None),
        ("x;y;width;height", "36.8;-1.2;200;100", None),
        ("x_center;y_center;width;height", "35;40;50;40", None),
    ],
)
def test_a_box_in_four_columns_is_used_or_warned_of(caplog, header, numbers, box):
    photos_at("a.jpg")
    assert load(f"path;{header}\na.jpg;{numbers}").table.iloc[0].get("bbox") == box
    assert ("seems to hold a box" in caplog.text) == (box is None)
    caplog.clear()
    assert "bbox" not in wildmatch.load("t.csv", columns={"bbox": "none"}).table
    assert not caplog.text


def test_an_unused_folder_or_name_is_warned_of(caplog):
    photos_at("A/1.jpg")
    photos = load("file,Card folder,Animal ID\n1.jpg,A,x\n1.jpg,B,y")
    assert f"--column {quoted('folder=Card folder')}" in caplog.text
    with pytest.raises(InputError, match=f"--column {quoted('identity=Animal ID')}"):
        photos.account.require("name")
    caplog.clear()
    photos = wildmatch.load("t.csv", columns={"folder": "Card folder", "identity": "Animal ID"})
    assert cells(photos, "path identity") == [["A/1.jpg", "x"], ["B/1.jpg", "y"]]
    assert not caplog.text


def test_one_file_at_two_stations_is_warned_of(caplog):
    load("file,station,bbox\n1.jpg,A,0 0 5 5\n1.jpg,A,5 5 5 5\n2.jpg,A,\n2.jpg,B,")
    assert "several dates or stations: 2.jpg." in caplog.text


def test_a_name_with_a_comma_or_slash_stays_one():
    names = ["Luna", "Luna, the elder", "Salt & Pepper", "zebra/1", "1", "A+"]
    assert (
        list(load("path;identity\n" + "".join(f"{n}.jpg;{n}\n" for n in names)).table["identity"])
        == names
    )


def test_prepare_table_says_what_it_read_and_our_tables_are_not_read_anew(run):
    photos_at("A/1.JPG", "A/2.JPG")
    load("File,RelativePath,DateTime,Individual\n1.JPG,A,14/04/2021 06:30,x\n2.JPG,A,15/04/2021,x")
    assert "RelativePath + File" in run("prepare", "table", "t.csv", "--out", "o/table.csv").out
    assert Path("o/table.csv").read_text().splitlines() == [
        "path,identity,date",
        "A/1.JPG,x,2021-04-14 06:30:00",
        "A/2.JPG,x,2021-04-15",
    ]
    run("prepare", "time-split", "t.csv", "--out", "o/split.csv")
    assert "read as" not in run("stats", "o/split.csv").err
    assert all(locate(wildmatch.load("o/split.csv")))
