"""The tables that AddaxAI, camtrapR and Timelapse write."""

from wildmatch.io.columns import SPELLINGS
from wildmatch.io.formats.boxes import add_boxes
from wildmatch.io.formats.detector_json import NO_ANIMALS, species_in
from wildmatch.io.formats.translation import Translation
from wildmatch.io.paths import found_under, in_folders


def read_addaxai(found: Translation) -> bool:
    if not found.has("relative_path", "label", "bbox_left"):
        return False
    found.format, found.day_first = "AddaxAI's table of detections", True
    # The table is written to another folder than the photos', and before they are sorted.
    listed = in_folders(found.cells("absolute_path"), found.cells("relative_path"))
    found.put(
        "path", found_under(found.root, listed, found.source), "absolute_path + relative_path"
    )
    labels = found.cells("label").str.casefold()
    found.leave_out(labels.where(labels.isin(NO_ANIMALS), ""))
    if not found.has("species"):
        found.put("species", found.cells("label").map(species_in), "label")
    found.take("identity", *(name for name in SPELLINGS["identity"] if name != "label"))
    found.table = found.table.assign(identity=found.table.get("identity", ""))
    found.take("date", "DateTimeOriginal", "DateTimeDigitized", "DateTime")
    add_boxes(found)
    return True


def read_camtrapr(found: Translation) -> bool:
    if not (found.has("Directory", "FileName") and (found.has("Station") or found.has("Species"))):
        return False
    found.format = "camtrapR's record table"
    listed = in_folders(found.cells("Directory"), found.cells("FileName"))
    found.put("path", found_under(found.root, listed, found.source), "Directory + FileName")
    found.take("identity", "Individual", "metadata_Individual")
    found.take("date", "DateTimeOriginal")
    found.take("sex", "sex", "metadata_Sex")
    return True


def read_timelapse(found: Translation) -> bool:
    if not found.has("File", "RelativePath"):
        return False
    found.format = "Timelapse's table"
    listed = in_folders(found.cells("RelativePath"), found.cells("File"))
    # Its folders are memory cards, whose files all have the same names.
    paths = found_under(found.root, listed, found.source, moved=False)
    found.put("path", paths, "RelativePath + File")
    return True
