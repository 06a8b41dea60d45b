"""The JSON files of MegaDetector and SpeciesNet: for each frame, what was found in it."""

from typing import Any, NamedTuple

import numpy as np

NO_ANIMALS = frozenset({"person", "human", "vehicle", "empty", "blank", "false detection"})
_NO_SPECIES = frozenset({"animal", "unidentified animal", "unknown", "no cv result"})
_CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}
_WHOLE_FRAME = "whole_image_classification"


class Detection(NamedTuple):
    confidence: float
    kind: str  # "animal", or what else it is.
    species: str
    box: np.ndarray  # x, y, width, height
    in_pixels: bool = False  # Else in fractions of the frame.
    second: float | None = None  # Within a clip.


Frames = dict[str, list[Detection] | str]  # By file: its detections, or why it has none.


def species_in(label: str) -> str:
    return "" if label.casefold() in _NO_SPECIES else label


def read_detections(content: Any) -> tuple[str, Frames]:
    """The format's name too. Raises whatever the content's faults lead to."""
    if isinstance(content, list):
        return "MegaDetector's list", {str(one["file"]): _of_microsoft(one) for one in content}
    if "predictions" in content:
        frames = {str(one["filepath"]): _of_speciesnet(one) for one in content["predictions"]}
        return "SpeciesNet's predictions", frames
    frames = {str(one["file"]): _of_megadetector(one, content) for one in content["images"]}
    return "MegaDetector's output", frames


def _of_microsoft(frame: dict[str, Any]) -> list[Detection] | str:
    """Its command writes corners, in pixels."""
    if failure := _failure(frame, frame.get("failure")):
        return failure
    found = []
    for one in frame["detections"]:
        box = _box(one, 1e6)
        box[2:] -= box[:2]
        found.append(Detection(float(one["confidence"]), *_kind(str(one["category"])), box, True))
    return found


def _of_megadetector(frame: dict[str, Any], content: dict[str, Any]) -> list[Detection] | str:
    if failure := _failure(frame, frame.get("failure")):
        return failure
    categories, found = content.get("detection_categories", _CATEGORIES), []
    for one in frame["detections"]:
        category, label, second = str(one["category"]), "", None
        if classes := one.get("classifications"):
            best = str(max(classes, key=lambda pair: pair[1])[0])
            label = content.get("classification_categories", {}).get(best, "")
        if "frame_number" in one and frame.get("frame_rate"):
            second = max(0.0, one["frame_number"] / frame["frame_rate"])
        # The format counts a category that it does not list as no detection.
        name = categories.get(category, "empty" if category.isdigit() else category)
        found.append(Detection(float(one["conf"]), *_kind(name, label), _box(one), False, second))
    return found


def _of_speciesnet(frame: dict[str, Any]) -> list[Detection] | str:
    """Older files have one class for the whole frame, and newer ones a class for each box."""
    failures = frame.get("failures", [])
    if failure := _failure(frame, "DETECTOR" in failures and ", ".join(failures)):
        return failure
    whole, found = frame.get("prediction", ""), []
    # An animal beside a person is an animal, though the frame's class is human.
    whole = "" if whole.rpartition(";")[2] in ("human", "vehicle") else whole
    for one in frame["detections"]:
        own = one.get("processed_classification", {}).get("class")
        name = one.get("label") or _CATEGORIES[str(one["category"])]
        if name == _WHOLE_FRAME:
            whole = own or ""
        else:
            found.append(Detection(float(one["conf"]), *_kind(name, own or whole), _box(one)))
    return found


def _failure(frame: dict[str, Any], cause: object) -> str:
    failed = cause or frame.get("detections") is None
    return f"the detector failed on it: {cause or 'it has no detections'}" if failed else ""


def _kind(category: str, label: str = "") -> tuple[str, str]:
    """And the species, by the classifier's label or else the detector's own category."""
    *taxa, label = label.split(";")
    for name in (category.casefold(), label.casefold()):
        if name in NO_ANIMALS:
            return "person" if name == "human" else name, ""
    # SpeciesNet falls back on a genus or family, which would pass for another species.
    is_species = not taxa or bool(taxa[-1])
    return "animal", (is_species and species_in(label)) or species_in(category)


def _box(found: dict[str, Any], limit: float = 2) -> np.ndarray:
    box = np.array(found["bbox"], float).reshape(4)
    if not (np.abs(box) < limit).all():
        raise ValueError(f"the bbox {found['bbox']} is not in fractions of its photo")
    return box
