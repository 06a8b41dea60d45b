"""Columns that look as if they matter, and were not read. A format that we do not know has them."""

import re

import pandas as pd

from wildmatch.data.columns import simplified
from wildmatch.messages import examples, log

_BOX = re.compile(
    r".*(bbox|boundingbox).*|.*box(es)?|(box|bb|roi|rect|crop)([xywh]\d?|[xy]m..|width|height|left|top|\[.*)"
    r"|roi|rect|[xy](min|max|1|2|tl|br|cent(er|re)?|c)|(min|max|center|centre|c)[xy]"
)
_FOLDER = re.compile(
    r".*(folder|directory)(name|path)?|(sub|image|photo)?dir(name)?|rel(ative)?path"
)
_NAME = re.compile(
    r"(nick|animal)?name|.*(individual|identity).*|(animal|ind|indiv|cat|catalog|catalogue)(id|code)?"
    r"|.*(tiger|leopard|lynx|jaguar|whale|zebra|giraffe|turtle|shark)(id|name)"
)


def warn_of_reused_file_names(table: pd.DataFrame, source: str) -> None:
    """The sign of a folder that the table leaves out, or has under a header that we do not know."""
    rows = table.filter(["path", "date", "station"])[table["path"].duplicated(keep=False)]
    paths = rows.drop_duplicates()["path"]
    if len(reused := paths[paths.duplicated()].unique()):
        log.warning(
            f"{source} gives one file several dates or stations: {examples(reused)}. If these are "
            "photos of different cards, give their whole paths, or add --column folder=NAME."
        )


def warn_of_unused(table: pd.DataFrame, origins: dict[str, str], source: str) -> None:
    """`origins` says what our columns were read from."""
    used = {*origins, *(part for origin in origins.values() for part in origin.split(" + "))}
    spare = {simplified(one): one for one in table if one not in used and table[one].any()}

    def like(pattern: re.Pattern[str]) -> list[str]:
        return [header for plain, header in spare.items() if pattern.fullmatch(plain)]

    def warn(headers: list[str], what: str, cure: str) -> None:
        if headers:
            listed = examples((f"`{header}`" for header in headers), 4)
            log.warning(f"{source}: {listed} may hold {what}, and was not used. If so, {cure}.")

    if "bbox" not in origins:
        boxes = like(_BOX)
        if {"x", "y"} <= spare.keys() and (
            {"w", "h"} <= spare.keys() or {"width", "height"} <= spare.keys()
        ):
            boxes += [spare["x"], spare["y"]]
        cure = "add --column bbox=NAME, or name four columns bbox_x, bbox_y, bbox_w and bbox_h"
        warn(boxes, "a box", cure)
    if "folder" not in origins and not table["path"].str.contains(r"[/\\]").any():
        warn(like(_FOLDER), "the photos' folder", "add --column folder=NAME")
    if "identity" not in origins:
        names = [header for header in like(_NAME) if not re.search("count|frame_", header.lower())]
        warn(names, "the individual's name", "add --column identity=NAME")
