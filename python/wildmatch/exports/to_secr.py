"""secr's capture file, and a trap file for each session."""

from string import Template

import pandas as pd
import shapely

from wildmatch.errors import InputError
from wildmatch.exports.destinations import Files
from wildmatch.exports.model_input import ModelInput, in_r
from wildmatch.exports.safe_names import fits_a_column_of_text, fits_a_text_file
from wildmatch.population.density import FEWEST_MOVES, SHAPES
from wildmatch.population.effort import DAY
from wildmatch.population.flanks import may_count_twice
from wildmatch.population.habitat import Habitat
from wildmatch.population.sessions import Session

_OUTLINE = "habitat-outline.txt"
_FIT = Template("""
# The model of `wildmatch estimate`, for one session, with every name taken as certain.
fit_density <- function(one, days) {
  moves <- if (nrow(one)) sum(apply(one > 0, c(1, 3), any)) - nrow(one) else 0
  if (moves < $moves)
    stop("A density takes at least $moves recaptures at another station.", call. = FALSE)
  if (!is.null(usage(traps(one)))) usage(traps(one)) <- usage(traps(one)) / days
  across <- sqrt(diff(range(traps(one)$x))^2 + diff(range(traps(one)$y))^2)
  # These are in sigmas. The buffer ends where detection has all but ceased.
  fit_shape <- function(shape, spread, buffer, cell) {
    sigma <- max(RPSV(one, CC = TRUE) / spread, across / 1000)
    for (pass in 1:8) {  # The mask is laid out anew until it suits the sigma that is fitted.
      cells <- make.mask(traps(one), type = "trapbuffer", buffer = buffer * sigma,
        spacing = cell * sigma)
      if (!is.null(habitat)) cells <- subset(cells, in_habitat(cells$x, cells$y))
      fit <- secr.fit(one, mask = cells, CL = TRUE, detectfn = shape, trace = FALSE,
        details = list(fastproximity = FALSE))
      change <- predict(fit)["sigma", "estimate"] / sigma
      sigma <- change * sigma
      if (!is.finite(sigma) || sigma * spread > across) break
      if (change > 0.7 && change < 1.1) return(fit)
    }
    NULL
  }
  fits <- Filter(Negate(is.null), list(halfnormal = fit_shape("HN", $halfnormal),
    exponential = fit_shape("EX", $exponential)))
  if (!length(fits)) stop("These stations cannot show how far the animals range.", call. = FALSE)
  best <- names(fits)[which.min(sapply(fits, function(fit) AIC(fit)$AIC))]
  list(detection = best, parameters = predict(fits[[best]]), fit = fits[[best]],
    per_100_km2 = derived(fits[[best]])["D", c("estimate", "lcl", "ucl")] * 10000)
}
sessions <- if (ms(captures)) captures else list(captures)
estimates <- setNames(vector("list", length(sessions)), session(captures))
for (n in seq_along(sessions)) {
  cat("Session", names(estimates)[n], "\\n")
  try({
    estimates[[n]] <- fit_density(sessions[[n]], days[n])
    print(estimates[[n]][c("detection", "parameters", "per_100_km2")])
  })
}""").safe_substitute(
    {name: f"{one.spread:.3g}, {one.buffer:.2g}, {one.cell:g}" for name, one in SHAPES.items()},
    moves=FEWEST_MOVES,
)
_IN_HABITAT = """# A point is inside if a line from it to the east crosses an odd number of edges.
in_habitat <- function(x, y) {
  inside <- logical(length(x))
  for (n in which(diff(habitat$ring) == 0 & diff(habitat$y) != 0)) {
    along <- (y - habitat$y[n]) / (habitat$y[n + 1] - habitat$y[n])
    crosses <- xor(y < habitat$y[n], y < habitat$y[n + 1])
    inside <- xor(inside, crosses & x < habitat$x[n] + along * (habitat$x[n + 1] - habitat$x[n]))
  }
  inside
}"""
_NO_FIT = """message("No density is fitted: an animal with a name for each flank would count ",
  "twice. Export with --flank apart, or use `wildmatch estimate`.")"""


def secr_files(survey: ModelInput) -> Files:
    to, sessions = survey.to, survey.sessions
    if to.out.suffix.lower() in (".xls", ".xlsx"):
        raise InputError(f"secr would take {to.out} for a workbook. Name it .txt or .csv.")
    names = {
        "identity": survey.safe("identity", survey.rows["identity"], fits_a_text_file),
        "station": survey.safe("station", survey.station_names(), fits_a_column_of_text),
        "session": survey.safe("session", [one.name for one in sessions], fits_a_text_file),
    }
    covariates = survey.covariates_for_r(fits_a_text_file, fits_a_column_of_text)
    separator = "," if to.out.suffix.lower() == ".csv" else " "
    about = "; ".join(
        f"session {names['session'][one.name]}: " * (len(sessions) > 1) + one.described()
        for one in sessions
    )
    lines = [f"# {about}", " ".join(["# Session ID Occasion Detector", *covariates])]
    for session in sessions:
        lines += map(separator.join, _captures(survey, session, names, covariates))
    files = {to.out: "\n".join([*lines, ""]).encode()}

    has_effort = any(one.has_effort() for one in sessions)
    for session in sessions:
        which = f"-{names['session'][session.name]}" * (len(sessions) > 1)
        if session.stations:
            files[to.beside(f"traps{which}.txt")] = _traps(session, names["station"], has_effort)
    traps = [path.name for path in files if path != to.out]
    listed = [names["session"][one.name] for one in sessions]
    if survey.habitat:
        files[to.beside(_OUTLINE)] = _outline(survey.habitat)
    return files | {to.script: _script(survey, listed, traps, list(covariates), has_effort)}


def _captures(
    survey: ModelInput, session: Session, names: dict[str, dict[str, str]], covariates: pd.DataFrame
) -> list[list[str]]:
    """A proximity detector counts an animal once per occasion."""
    keys, rows = ["session", "identity", "occasion", "station"], survey.rows_of(session)
    if rows.empty:  # secr's way to say that a session caught nothing.
        nothing = [names["session"][session.name], "NONE", str(session.count), "0"]
        return [nothing + ["NA"] * covariates.shape[1]]
    rows = rows.assign(**{key: rows[key].map(names[key]) for key in names})[keys].sort_values(keys)
    if survey.detector == "proximity":
        rows = rows.drop_duplicates()
    return pd.concat([rows.astype(str), covariates.loc[rows.index]], axis=1).to_numpy().tolist()


def _traps(session: Session, names: dict[str, str], has_effort: bool) -> bytes:
    assert session.stations and session.effort is not None
    projection = f" (metres in {session.stations.projection})" * bool(session.stations.projection)
    lines = [f"# Detector x y {'days_worked' if has_effort else 'usage'}{projection}"]
    for name, x, y in session.positions().itertuples():
        days = (f"{round(one, 6):g}" for one in session.effort.loc[name])
        usage = " ".join(days) if has_effort else "1" * session.count
        lines.append(f"{names[name]} {x:.12g} {y:.12g} {usage}")
    return "\n".join([*lines, ""]).encode()


def _outline(habitat: Habitat) -> bytes:
    """The closed rings of its patches and of their holes."""
    rings = shapely.get_rings(shapely.get_parts(habitat.shape))
    corners, numbers = shapely.get_coordinates(rings, return_index=True)
    lines = (f"{n + 1} {x:.1f} {y:.1f}" for n, (x, y) in zip(numbers, corners, strict=True))
    return "\n".join(["ring x y", *lines, ""]).encode()


def _script(
    survey: ModelInput,
    sessions: list[str],
    traps: list[str],
    covariates: list[str],
    has_effort: bool,
) -> bytes:
    own = '"traps.txt"  # Name your own file of station, x and y, or export with --stations.'
    days = [one.length / DAY if has_effort else 1 for one in survey.sessions]
    lines = [
        f"trapfile <- {in_r(traps) if traps else own}",
        f"noccasions <- {in_r([one.count for one in survey.sessions])}",
        f"days <- {in_r(days)}  # The usage of a whole occasion, which is what g0 is for.",
    ]
    if len(sessions) > 1:
        values = map(int, sessions) if all(map(str.isdigit, sessions)) else sessions
        lines.append(f"sorted <- order({in_r(values)})  # secr sorts the sessions by name.")
        lines += ["trapfile <- trapfile[sorted]"] * bool(traps)
        lines += ["noccasions <- noccasions[sorted]", "days <- days[sorted]"]
    if survey.habitat:
        outline = in_r(survey.to.beside(_OUTLINE).name)
        lines += [f"habitat <- read.table({outline}, header = TRUE)", _IN_HABITAT]
    else:
        lines.append("habitat <- NULL  # Export with --habitat to say where ranges may be centred.")
    options = [f"detector = {in_r(survey.detector)}", "noccasions = noccasions"]
    options += [f"covnames = {in_r(covariates)}"] * bool(covariates)
    options += ["binary.usage = FALSE"] * has_effort
    return survey.script(
        "library(secr)",
        *lines,
        f"captures <- read.capthist({in_r(survey.to.out.name)}, trapfile,",
        f"  {', '.join(options)})",
        "print(summary(captures))",
        _NO_FIT if may_count_twice(survey.rows) else _FIT,
    )
