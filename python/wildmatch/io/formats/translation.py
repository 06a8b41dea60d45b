"""What each reader gives: another program's table with our columns, and what was not read."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import first_column, simplified
from wildmatch.messages import counted, examples, log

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


@dataclass(eq=False)
class Translation:
    table: pd.DataFrame
    source: str
    root: Path  # Where the paths start from.
    format: str = ""  # As a sentence names it. Empty for a plain table.
    origins: dict[str, str] = field(default_factory=dict)  # What each of our columns came from.
    day_first: bool | None = None
    is_ours: bool = False  # wildmatch wrote it, so what its columns mean is settled.
    may_be_a_copy: bool = False  # Of one of ours, without its manifest.
    whole_names: Collection[str] = ()  # Each is of one animal, however it is spelled.

    def has(self, *headers: str) -> bool:
        return all(first_column(self.table, [header]) for header in headers)

    def cells(self, *spellings: str) -> pd.Series:
        """Of the first such column, or else empty."""
        header = first_column(self.table, spellings)
        return self.table[header] if header else pd.Series("", self.table.index, object, "")

    def put(self, name: str, cells: pd.Series | str, origin: str) -> None:
        self.table = self.table.assign(**{name: cells}).astype(object)
        self.origins[name] = origin

    def take(self, name: str, *spellings: str) -> None:
        """Fill our column from those of theirs. In each row, the first that has a value wins."""
        filled = [cells for cells in map(self.cells, spellings) if (cells != "").any()]
        if filled:
            merged = filled[0]
            for cells in filled[1:]:
                merged = merged.where(merged != "", cells)
            self.put(name, merged, str(filled[0].name))

    def leave_out(self, reasons: pd.Series) -> None:
        """The rows that have a reason."""
        counts = reasons[reasons != ""].value_counts()
        report_left_out(self.source, counts.to_dict(), counts.sum() == len(reasons), "row")
        self.table = self.table[reasons == ""]


def report_left_out(source: str, counts: dict[str, int], is_all: bool, noun: str) -> None:
    listed = "; ".join(f"{counted(count, noun)} ({reason})" for reason, count in counts.items())
    if counts and is_all:
        raise InputError(f"{source} has no animal that can be used: {listed}.")
    if counts:
        log.warning(f"{source}: left out {listed}.")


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
