"""AddaxAI's (formerly EcoAssist's) results_detections.csv, and its workbook."""

from wildmatch.data.columns import SPELLINGS
from wildmatch.data.formats.boxes import add_boxes
from wildmatch.data.formats.detectors import NO_ANIMALS, species_in
from wildmatch.data.formats.places import found_under, in_folders
from wildmatch.data.formats.translation import Translation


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
