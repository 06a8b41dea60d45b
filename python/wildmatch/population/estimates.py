"""An estimate for each session of a survey, from one catalogue or from many plausible ones."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wildmatch.messages import counted
from wildmatch.population.abundance import ASSUMPTIONS, fit_abundance
from wildmatch.population.density import fit_density
from wildmatch.population.effort import is_dated
from wildmatch.population.flanks import may_count_twice
from wildmatch.population.habitat import Habitat
from wildmatch.population.likelihood import Histories, NoEstimate
from wildmatch.population.link_chances import link_chances
from wildmatch.population.sessions import Session
from wildmatch.population.survey import Survey

_ALWAYS_GIVEN = "density", "low", "high", "g0", "sigma", "detection", "refusal"
_WORTH_REVIEW = 10  # Per cent of the interval's width.
_BESIDE = 20  # Two cameras share a station if every other is so many times further away.


def estimate_session(
    survey: Survey,
    session: Session,
    catalogues: np.ndarray,
    habitat: Habitat | None = None,
    detection: str = "auto",
) -> dict[str, Any]:
    """Each of the `catalogues` has an animal's number for each of the survey's rows, or -1."""
    rows = survey.rows
    is_own = (rows["session"] == session.name).to_numpy()
    own, flank = rows[is_own], _flank_to_use(rows, is_own, catalogues)
    marked = own["flank"].ne("").groupby([own["station"], own["occasion"]]).any().mean()

    def fitted(is_used: np.ndarray) -> dict[str, Any]:
        return _fitted(session, rows[is_used], catalogues[:, is_used], habitat, detection)

    if flank:
        found = fitted(is_own & (rows["flank"] == flank).to_numpy())
        found["notes"].append(
            "Some animals are known only from the left, and some only from the right. So that none "
            f"counts twice, only the photos of {flank} flanks were used."
        )
        if marked > 0.5 or not found["refusal"]:
            return found | {"flank": flank}
    found = fitted(is_own)
    if marked <= 0.5 and (flank or len(catalogues) > 1):
        found["notes"].append(
            "Most photos do not say which flank they show. If the cameras see either side, mark "
            "the flanks, or an animal whose two sides were never linked counts twice."
        )
    return found | {"flank": None}


def _fitted(
    session: Session,
    rows: pd.DataFrame,
    catalogues: np.ndarray,
    habitat: Habitat | None,
    detection: str,
) -> dict[str, Any]:
    notes = []
    positions, effort, detectors = None, np.ones((1, session.count)), np.zeros(1, int)
    if session.stations:
        positions, effort, detectors = _detectors(session)
        if session.periods is None or not is_dated(session.periods):
            notes.append("The stations have no dates, so all are taken to have worked throughout.")
        if pairs := len(detectors) - len(positions):
            notes.append(
                f"{counted(pairs, 'pair')} of stations, side by side, counted as one each."
            )
    detector, occasion = detectors[rows["detector"]], rows["occasion"].to_numpy() - 1
    histories = [
        Histories(animal[used], detector[used], occasion[used], effort, sureness[used])
        for animal, sureness, used in zip(
            catalogues, link_chances(catalogues), catalogues >= 0, strict=True
        )
    ]
    counts = {
        name: round(np.median([getattr(one, name) for one in histories]))
        for name in ("individuals", "captures", "recaptures", "moves")
    }
    try:
        if positions is None:
            found = fit_abundance(histories)
            notes.append(ASSUMPTIONS)
        else:
            found = fit_density(histories, positions, habitat, detection)
    except NoEstimate as reason:
        found = {"refusal": str(reason)}
    return {
        "session": session.name,
        **counts,
        **dict.fromkeys(_ALWAYS_GIVEN),
        **found,
        "catalogues": len(catalogues),
        "occasions": session.count,
        "occasion_days": session.length / pd.Timedelta(days=1),
        "stations": None if positions is None else len(positions),
        "days_worked": None if session.effort is None else float(session.effort.sum(axis=None)),
        "notes": notes,
    }


def _flank_to_use(rows: pd.DataFrame, is_own: np.ndarray, catalogues: np.ndarray) -> str | None:
    """The one with more captures, if an animal of this session may be there under two names."""
    if not {"left", "right"} <= set(rows["flank"]):
        return None
    for names in [rows["identity"], *np.where(catalogues < 0, "", catalogues.astype(str))]:
        is_here = pd.Index(names).isin(names[is_own])  # Sides stay linked from other sessions.
        if may_count_twice(rows[["flank"]].assign(identity=names)[is_here]):
            own = rows.assign(animal=catalogues[0])[is_own]
            sides = own.drop_duplicates(["animal", "flank", "occasion", "station"])["flank"]
            return max(["left", "right"], key=lambda side: (sides == side).sum())
    return None


def _detectors(session: Session) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their positions and effort, and the one that each station belongs to.

    Two cameras that face each other see one passing, which would seem to be a very short move.
    """
    positions = session.positions().to_numpy(float)
    apart, nearest = KDTree(positions).query(positions, 3)
    is_paired = np.isfinite(apart[:, 2]) & (_BESIDE * apart[:, 1] <= apart[:, 2])
    first = np.where(is_paired, nearest[:, :2].min(axis=1), np.arange(len(positions)))
    kept, detectors = np.unique(first, return_inverse=True)
    return positions[kept], session.usage().groupby(detectors).max().to_numpy(), detectors


def in_words(found: dict[str, Any]) -> list[str]:
    """One session's estimate: its figure or why there is none, then what it rests on."""
    basis = (
        f"{counted(found['individuals'], 'individual')} and "
        f"{counted(found['recaptures'], 'recapture')} in {counted(found['occasions'], 'occasion')}"
    )
    if found["refusal"]:
        return ["No estimate.", f"There are {basis}. {found['refusal']}", *found["notes"]]
    if found["density"]:
        density, low, high = (figure(found[key]) for key in ("density", "low", "high"))
        shape = found["detection"].replace("halfn", "half-n")
        lines = [
            f"{density} animals per 100 km² (95% interval {low} to {high}).",
            f"It rests on {basis}, {found['moves']:,} of the recaptures at a further station. "
            f"Detection is {shape}, with g0 {figure(found['g0'])} and sigma "
            f"{figure(found['sigma'])} m.",
        ]
    else:
        count, low, high = (f"{found[f'abundance{end}']:,.0f}" for end in ("", "_low", "_high"))
        differ = "differ" if found["model"] == "Mth" else "are alike"
        lines = [
            f"{count} animals (95% interval {low} to {high}).",
            f"It rests on {basis}, and on model {found['model']}, in which animals {differ} in how "
            "often they are seen. A density needs the stations' positions.",
        ]
    if (share := round(100 * found["from_identities"])) >= _WORTH_REVIEW:
        lines.append(
            f"Doubt about who is who makes {share}% of the interval's width, so more review would "
            "narrow it. The rest takes more cameras or more time."
        )
    elif found["catalogues"] > 1:
        lines.append(
            f"Doubt about who is who makes {share}% of the interval's width, so narrowing it takes "
            "more cameras or more time."
        )
    return lines + found["notes"]


def figure(value: float) -> str:
    """To three digits, with no exponent."""
    return f"{value:,.{max(2 - int(np.floor(np.log10(value))), 0)}f}"
