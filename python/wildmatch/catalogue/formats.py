"""The texts that population models read. `records` has names that they can hold."""

import pandas as pd

from wildmatch.catalogue.occasions import Occasions

_SECONDS_IN = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400}


def camtrapr_records(records: pd.DataFrame) -> pd.DataFrame:
    """As from `recordTableIndividual`: one row for an individual at a station at one time."""
    keys = ["station", "species", "identity"]
    records = records.sort_values([*keys, "taken"], kind="stable").drop_duplicates([*keys, "taken"])
    taken = records["taken"]
    since = taken.groupby([records[key] for key in keys]).diff().dt.total_seconds().fillna(0)
    return pd.DataFrame(
        {
            "Station": records["station"],
            "Species": records["species"],
            "Individual": records["identity"],
            "DateTimeOriginal": taken.dt.strftime("%Y-%m-%d %H:%M:%S"),
            "Date": taken.dt.strftime("%Y-%m-%d"),
            "Time": taken.dt.strftime("%H:%M:%S"),
            **{f"delta.time.{unit}": (since / n).round(1) for unit, n in _SECONDS_IN.items()},
            "Directory": [str(file.parent) for file in records["file"]],
            "FileName": [file.name for file in records["file"]],
        }
    )


def mark_histories(records: pd.DataFrame, occasions: Occasions) -> str:
    lines = []
    for name, seen in records.groupby("identity")["occasion"].agg(set).items():
        history = "".join(str(int(n in seen)) for n in range(1, occasions.count + 1))
        lines.append(f"/* {name} */ {history} 1;\n")
    return "".join(lines)


def secr_captures(records: pd.DataFrame, occasions: Occasions) -> str:
    """For proximity detectors, which count an animal once per station and occasion."""
    columns = ["identity", "occasion", "station"]
    rows = records[columns].drop_duplicates().sort_values(columns).itertuples(index=False)
    lines = [f"# {occasions.described()}", "# Session ID Occasion Detector"]
    return "\n".join([*lines, *(f"1 {name} {n} {station}" for name, n, station in rows), ""])


def secr_traps(stations: pd.DataFrame) -> str:
    rows = stations[["station", "x", "y", "usage"]].itertuples(index=False)
    lines = (f"{name} {x:.12g} {y:.12g} {usage}" for name, x, y, usage in rows)
    return "\n".join(["# Detector x y usage", *lines, ""])
