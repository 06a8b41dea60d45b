"""Who is who. One name is several animals if several data sets or species use it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import UNLABELLED, identities_in
from wildmatch.io.name_cells import Reading, flank_in, readings_of
from wildmatch.messages import counted, examples, log
from wildmatch.shell import quoted

KINDS = ["dataset", "species"]
AND = "_&_"  # Between the names of a frame's animals, as camtrapR writes them.
_BETWEEN = re.compile(r"\s*(?:[,;&+|/]|\sand\s)\s*")
_CODE = re.compile(r"[^\W\d]+-?\d+[a-z]?")  # Such as F1 or LEO_014.


def whose(table: pd.DataFrame) -> pd.DataFrame:
    """`dataset`, `species` and `identity`, which are equal in the rows of one individual."""
    table = table.reindex(columns=[*KINDS, "identity"]).astype(object).fillna("")
    spellings: dict[str, str] = dict.fromkeys(UNLABELLED, "")
    species = {one: spellings.setdefault(one.casefold(), one) for one in table["species"].unique()}
    table["species"] = table["species"].map(species).astype(object)
    # Where a name has only one data set or species, a blank is an omission.
    for kind, within in (("dataset", []), ("species", ["dataset"]), ("dataset", ["species"])):
        blank = table[kind] == ""
        if blank.any() and not blank.all():
            given = table[kind].mask(blank).groupby([table[key] for key in ["identity", *within]])
            omitted = blank & (table["identity"] != "") & (given.transform("nunique") == 1)
            table[kind] = table[kind].mask(omitted, given.transform("first"))
    return table


def full_names(table: pd.DataFrame) -> pd.Series:
    """A name that only this individual has: `1` if that will do, else such as `zebra/1`."""
    rows = whose(table)
    each = rows[rows["identity"] != ""].drop_duplicates()
    names = each["identity"]
    for kind in reversed(KINDS):
        differs = (
            each[kind].mask(each[kind] == "").groupby(each["identity"]).transform("nunique") > 1
        )
        names = names.mask(differs & (each[kind] != ""), each[kind] + "/" + names)
    while names.duplicated().any():
        names = names.mask(names.duplicated(), names + "+")
    named = rows.merge(each.assign(name=names), how="left")["name"]
    return named.fillna("").astype(object).set_axis(table.index)


def with_several_names_apart(
    table: pd.DataFrame, unlabelled: Collection[str], source: str, whole: Collection[str] = ()
) -> pd.DataFrame:
    """A cell such as `F1, M2` does not say which animal is which, so it names only the frame.

    The `whole` names are known to be of one animal each.
    """
    known = set(table["identity"])
    cells = known.difference(whole)
    listed = {cell: names for cell in cells if (names := _names_in(cell, known))}
    if doubtful := sorted(cell for cell in cells - {*listed} if re.search(r"\w ?[,;&] ?\w", cell)):
        log.warning(
            f"{source}: each of these counts as one individual: {examples(map(repr, doubtful))}. "
            f"If it is several, write it as F1{AND}M2."
        )
    if not listed:
        return table
    shared = table["identity"].isin(listed)
    parts = identities_in(table["identity"][shared].map(listed).explode(), unlabelled)
    readings = readings_of({*parts, *cells - {*listed}}, whole)
    # Those that also have a cell to themselves are asked about there.
    if doubt := doubt_about_names(parts[~parts.isin(known)].to_frame(), readings, source):
        raise InputError(doubt)
    parts = parts.map(lambda part: readings[part].name if part in readings else part)
    names = parts.groupby(level=0).agg(lambda own: AND.join(filter(None, own.unique())))
    log.warning(
        f"{source}: {counted(shared.sum(), 'photo')} with several names, such as "
        f"{table['identity'][shared].iloc[0]!r}. Each is a capture of them all, and a reference "
        "for none. To match them, give each animal a row with its `bbox`."
    )
    return table.assign(
        frame_identity=names.reindex(table.index).where(shared, table.get("frame_identity", "")),
        identity=table["identity"].mask(shared, ""),
    ).astype(object)


def doubt_about_names(table: pd.DataFrame, readings: Mapping[str, Reading], source: str) -> str:
    """The complaint about the first cell that could be read in two ways, or ""."""
    cells = table["identity"][table["identity"].isin(readings)]
    views = table.get("viewpoint", pd.Series("", table.index, object))
    for (row, cell), view in zip(
        cells.items(), views[table["identity"].isin(readings)], strict=True
    ):
        _, side, doubt = readings[cell]
        if side and (flank := flank_in(view)):
            doubt = f"seems to name the {side} flank, but the row's viewpoint is {view!r}"
            doubt *= flank != side
        if doubt:
            others = sorted({one for one in cells if readings[one].doubt} - {cell})
            return (
                f"{source}, row {row}: the name {cell!r} {doubt}. Leave only the individual's name "
                f"there. If it is a name as it stands, add --keep-name {quoted(cell)}; if it names "
                f"nobody, --unlabelled {quoted(cell)}."
                + " If each flank has its own numbers, give the flanks in a column `viewpoint`."
                * bool(side and not view)
                + f" The same goes for {examples(map(repr, others), 10)}." * bool(others)
            )
    return ""


def with_names_read(
    table: pd.DataFrame, readings: Mapping[str, Reading], source: str
) -> pd.DataFrame:
    """A flank moves from the name to `viewpoint`, and what is no name is taken out."""
    if doubt := doubt_about_names(table, readings, source):
        raise InputError(doubt)
    cells = table["identity"][table["identity"].isin(readings)]
    views = table.get("viewpoint", pd.Series("", table.index, object))
    sides = pd.Series([readings[cell].side for cell in cells], cells.index, object)
    if len(nameless := cells[sides == ""]):
        log.warning(
            f"{source}: {counted(len(nameless), 'photo')} left unnamed, as these are no names or "
            f"not sure ones: {examples(map(repr, nameless.unique()), 10)}. --keep-name keeps one."
        )
    if len(marked := cells[sides != ""]):
        first = readings[marked.iloc[0]]
        log.info(
            f"{source}: a name such as {marked.iloc[0]!r} is read as the {first.side} flank of "
            f"{first.name}. If it is an animal of its own, add --keep-name for it."
        )
        lacking = views.map(flank_in) == ""
        table = table.assign(
            viewpoint=sides[sides != ""].reindex(views.index).where(lacking).fillna(views)
        )
    names = table["identity"].map(lambda cell: readings[cell].name if cell in readings else cell)
    return table.assign(identity=names).astype(object)


def with_shared_frames_joined(table: pd.DataFrame) -> pd.DataFrame:
    """Other programs give each animal of a frame a row, even with no box to tell them apart."""
    filled = table.reindex(columns=["path", "species", "bbox", "mask"], fill_value="")
    frames = filled[(filled["bbox"] == "") & (filled["mask"] == "") & (filled["path"] != "")]
    frames = frames[frames.duplicated(keep=False)]
    names = table["identity"][frames.index].groupby([frames["path"], frames["species"]])
    joined = names.transform(lambda own: AND.join(own.unique()))
    table = table.copy()
    table.loc[joined.index, "identity"] = joined.astype(object)
    return table.drop(frames.index[frames.duplicated()]).astype(object)


def like_several(names: Iterable[str]) -> dict[str, str]:
    """Those that could be read as several animals, by the `frame_identity` that they would give."""
    parts = {name: name.split(AND) if AND in name else _BETWEEN.split(name) for name in names}
    return {AND.join(split): name for name, split in parts.items() if split[1:]}


def _names_in(cell: str, known: Collection[str]) -> list[str]:
    """Empty if it seems to be one name, as `Luna, the elder` and `zebra/1` do."""
    if AND in cell:
        return [name.strip() for name in cell.split(AND)]
    names = _BETWEEN.split(cell)
    if len(names) == 1 or not all(names):
        return []
    if re.search(r"[/|]", cell):
        return names if all(name in known for name in names) else []
    is_name = [name in known or bool(_CODE.fullmatch(name)) for name in names]
    has_known = any(name in known for name in names)
    return names if all(is_name) or (has_known and " " not in "".join(names)) else []


def with_a_row_per_name(table: pd.DataFrame) -> pd.DataFrame:
    """The names of a frame go to those of its rows that have none. They get no box."""
    if "frame_identity" not in table:
        return table
    shared = (table["identity"] == "") & (table["frame_identity"] != "")
    names = table["frame_identity"].str.split(AND).where(shared, table["identity"])
    table = table.assign(identity=names, frame_identity=table["frame_identity"].where(shared, ""))
    table.loc[shared, table.columns.intersection(["bbox", "mask"])] = ""
    table = table.explode("identity").astype(object)
    own = table["frame_identity"] == ""
    order = np.argsort(~own.to_numpy(), kind="stable")
    repeats = table.iloc[order].duplicated(["path", "identity"]).to_numpy()[np.argsort(order)]
    return table[own.to_numpy() | ~repeats].reset_index(drop=True)


def warn_of_letter_case(names: Iterable[str], source: str, known: Iterable[str] = ()) -> None:
    """Of those `names` that are spelled another way among themselves, or among the `known`."""
    known, spellings = set(known), defaultdict(list)
    for name in sorted({*names, *known}):
        spellings[re.sub(r"(?<!\d)[-_.]|[-_.](?!\d)| ", "", name.casefold())].append(name)
    alike = [" and ".join(one) for one in spellings.values() if one[1:] and set(one) - known]
    if alike:
        log.warning(
            f"{source}: names that differ only in letter case, spaces or punctuation are "
            f"different animals: {examples(alike)}. If they are one, spell them alike."
        )
