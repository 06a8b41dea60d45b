import struct
from datetime import datetime

import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from wildmatch.io.formats.exif import exif_date

EDITED = "2021:09:30 15:00:00"


@pytest.mark.parametrize(
    "tags",
    [
        {Base.DateTimeOriginal: "2021:04:05 06:30:09", Base.DateTimeDigitized: EDITED},
        {Base.DateTimeDigitized: "2021:04:05 06:30:09"},
        {
            Base.DateTimeOriginal: "    :  :     :  :  ",
            Base.DateTimeDigitized: "2021:04:05 06:30:09",
        },
        {Base.MakerNote: b"\x01\xf1\3".ljust(22, b"\0") + struct.pack("<6H", 9, 30, 6, 4, 5, 2021)},
        {Base.MakerNote: b"\x01\xf1\3".ljust(22, b"\0") + struct.pack(">6H", 9, 30, 6, 4, 5, 2021)},
        {Base.MakerNote: b"RECONYXUF".ljust(59, b"\0") + struct.pack("<5BH", 9, 30, 6, 5, 4, 2021)},
        {Base.MakerNote: b"RECONYXH2".ljust(62, b"\0") + struct.pack("<6H", 9, 30, 6, 5, 4, 2021)},
    ],
)
def test_the_time_of_capture_wins_over_that_of_editing(tmp_path, tags):
    exif = Image.Exif()
    exif[Base.DateTime] = EDITED
    exif.get_ifd(IFD.Exif).update(tags)
    Image.new("L", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
    assert exif_date(tmp_path / "a.jpg") == datetime(2021, 4, 5, 6, 30, 9)
