"""Taking a still from its clip again."""

from pathlib import Path

from wildmatch.data.clips import read_stills, write_still
from wildmatch.data.files import STILLS
from wildmatch.data.study.files import Files, Found
from wildmatch.errors import require_extra


def still_of(files: Files, clip: str, second: float, study: Path) -> tuple[Path, Found]:
    require_extra("av", "video", "Reading video clips")
    (pixels,) = read_stills(files.file(clip), [second], None)
    file = write_still(pixels, study / STILLS)
    return file, files.recognise(file)
