"""Making the corrections that were recorded in the report of `check`."""

from pathlib import Path

import pandas as pd

from wildmatch.catalogue.aliases import merged
from wildmatch.catalogue.decisions import ACCEPT, PICK, REJECT
from wildmatch.catalogue.roll import Roll, individuals_in, put
from wildmatch.data.columns import identities_in, require_column
from wildmatch.data.tables import read_table
from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.openset.clustering import NEW

MERGE = "merge"  # Every photo that has this photo's name gets the other name.
_VERBS = ACCEPT, PICK, NEW, MERGE, REJECT


def corrected(table: pd.DataFrame, path: Path, source: str) -> pd.DataFrame:
    """A finding that was rejected changes nothing."""
    decided = read_table(path, ["query", "query_id"], "the table that report.html saves")
    paths, ids, verbs, names = (
        decided[require_column(decided, header, str(path))]
        for header in ("query", "query_id", "decision", "identity")
    )
    table, roll, before, merges = table.copy(), Roll(table), individuals_in(table), []
    place_of = {key: n for n, key in enumerate(zip(table["path"], table["id"], strict=True))}
    for row, verb in verbs[~verbs.isin(["", REJECT])].items():
        name, place = identities_in(names[[row]])[row], place_of.get((paths[row], ids[row]))
        if verb not in _VERBS or not name:
            raise InputError(
                f"{path}, row {row}: it needs an `identity`, and one of: {', '.join(_VERBS)}."
            )
        if place is None:
            raise InputError(
                f"{path}, row {row}: {paths[row]} is not in {source}. Check that the file is from "
                "this run, or remove the row."
            )
        own = before[place]
        if verb == MERGE:
            merges.append((own, name))
            continue
        meant = roll.meant_by(name, own) or [own._replace(identity=name)]
        put(table, table.index[[place]], meant[:1])
        if meant[0] != own:
            table.loc[table.index[place], table.columns == "alias"] = ""
            log.info(f"{paths[row]} is now {meant[0]}, not {own}.")
    for own, name in merges:
        now = Roll(table).meant_by(own.identity, own)  # An earlier merge may have renamed it.
        table = merged(table, {str(one): name for one in now[:1]}, source)
    return table
