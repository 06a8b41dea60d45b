"""What the writers of secr's, MARK's and camtrapR's files are given."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pandas as pd

from wildmatch.exports.destinations import Destination
from wildmatch.exports.safe_names import fits_a_table_in_r, safe_names
from wildmatch.io.columns import simplified
from wildmatch.population.captures import as_numbers, is_numeric, sexes
from wildmatch.population.habitat import Habitat
from wildmatch.population.survey import Survey


@dataclass(frozen=True, eq=False)
class ModelInput(Survey):
    covariates: pd.DataFrame  # With the index of `rows`.
    groups: list[str]  # Those of the covariates that must be MARK's groups.
    detector: str
    habitat: Habitat | None
    to: Destination
    renamed: list[tuple[str, str, str]] = field(default_factory=list)

    def safe(self, kind: str, names: Iterable[str], fits: Callable[[str], bool]) -> dict[str, str]:
        """Names that the format can hold. They are noted for the list of old and new names."""
        mapping = safe_names(names, fits)
        self.renamed.extend((kind, *pair) for pair in mapping.items())
        return mapping

    def covariates_for_r(
        self, fits_header: Callable[[str], bool], fits: Callable[[str], bool]
    ) -> pd.DataFrame:
        """Such that R, which guesses each column's type, reads them as they are meant."""
        table, headers = {}, self.safe("covariate", self.covariates, fits_header)
        for header, values in self.covariates.items():
            known = set(values) - {""}
            is_like_logical = known <= {"F", "T"}  # R would read F as false.
            if is_numeric(values):
                values = as_numbers(values)
            elif simplified(header) == "sex" and known == {"F"}:
                values = sexes(values)
            else:
                names = self.safe(header, known, fits_a_table_in_r if is_like_logical else fits)
                values = values.map(names)
            table[headers[header]] = values.fillna("").replace("", "NA")
        return pd.DataFrame(table, self.covariates.index)

    def station_names(self) -> set[str]:
        listed = (one.stations.rows["station"] for one in self.sessions if one.stations)
        return set(self.rows["station"]).union(*listed)

    def script(self, *lines: str) -> bytes:
        head = f"# Run this in its own folder: source({in_r(self.to.script.name)})"
        return "\n".join([head, *lines, ""]).encode(errors="backslashreplace")


def in_r(value: str | float | Iterable[str | float]) -> str:
    """As R's own text, number or vector."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return f"c({', '.join(map(in_r, value))})"
    return json.dumps(value, ensure_ascii=False)
