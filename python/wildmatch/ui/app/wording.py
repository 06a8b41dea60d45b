"""The library's messages, for someone who has the app and no command line."""

import re
from pathlib import Path

from wildmatch.io.paths import DATABASE, KEPT, STILLS
from wildmatch.io.station_sheets import IN_MEMORY
from wildmatch.io.workbooks import TITLE
from wildmatch.study.store.database import BACKUPS

_Controls = dict[str, tuple[str, str | None]]
_COLUMNS = "Say what each column holds."
_NOT_USED = "To leave a column out, choose “Not used”, and for a sheet, untick it."
_LEVELS = "Say what each level of folders is named after."
_STATIONS = "Give or correct the stations under Stations."
_CORRECT = "Dates, stations and sessions can be corrected under Photos."
# By flag or command: its control in the app, and what to do with that. None is "Fill in …".
_CONTROLS: _Controls = {
    "--column": ("a column's use", _COLUMNS),
    "--ignore": ("“Not used”", _NOT_USED),
    "--station-column": ("a column's use", _COLUMNS),
    "--station-column ignore": ("“Not used”", _NOT_USED),
    "--station-column hemisphere": ("“Map zone”", "Give the “Map zone”, such as 37S."),
    "--station-column occasions": ("“Occasions”", "If they are effort, fill in “Occasions”."),
    "--layout": ("the folders' use", _LEVELS),
    "--folders": ("the folders' use", _LEVELS),
    "--station-from": ("the folders' use", _LEVELS),
    "--root": ("“Photos are in”", "Say which folder the photos are in."),
    "--day-first": ("“Dates”", "Choose how the “Dates” are written."),
    "--month-first": ("“Dates”", "Choose how the “Dates” are written."),
    "--keep-name": (
        "“Real names”",
        "If it is a name, add it to “Real names” in More settings.",
    ),
    "--unlabelled": (
        "“Not names”",
        "If it is nobody, add it to “Not names” in More settings.",
    ),
    "--names": ("“Names”", "Say whose “Names” these are, in More settings."),
    "--detector": ("“Find animals”", "Choose another way to “Find animals”."),
    "--time-zone": ("“Time zone”", "Give the “Time zone”, in More settings."),
    "--session": ("“Session”", None),
    "--gap": ("“Pause”", None),
    "--clock": ("the clock's offset", ""),
    "--stations": ("the stations", _STATIONS),
    "--occasion": ("“Occasion”", "Change the “Occasion”."),
    "--sessions": ("“Divide”", "“Divide” sets how the survey is split into sessions."),
    "--start": ("“From”", "“From” and “Until” set the survey's period."),
    "--end": ("“Until”", "“From” and “Until” set the survey's period."),
    "--flank": ("“Flanks”", "“Flanks” can give each side a file of its own."),
    "--utc-offset": ("“UTC offset”", "Give the clocks' “UTC offset”, such as +02:00."),
    "--location": ("“Location”", None),
    "--where": ("“Species”", ""),
    "--where species": ("“Species”", "Choose one “Species”."),
    "--to": ("the format", "Or choose another “Format”."),
    "wildmatch prepare": ("", _CORRECT),
    "wildmatch report": ("", "The empty frames are under Photos."),
}
# Once the photos are in the study, the form that read them can no longer help.
_AFTERWARDS = _CONTROLS | {
    "--column": ("a column's use", _CORRECT),
    "--column viewpoint": ("the flank", "Flanks are set in Review and in the Catalogue."),
    "--station-column": ("a column's use", _STATIONS),
    "--time-zone": ("the time zone", ""),
    "--root": ("the photos' folder", "The Overview can look for files that have moved."),
}
_PHRASES = {
    IN_MEMORY: "The table",
    "repeat this command": "add them again",
    "the next `add` matches them": "Match again, in the Overview, matches them",
    "give them a --session": "give them a session",
    "....": "…",
    "since `wildmatch estimate` says:": "because of this:",
    "Add a column `date`.": _CORRECT,
    "Correct one of the two. The same": "Correct that under Photos or Stations. The same",
    "Fill in Encounter.specificEpithet.": "Give those photos theirs, under Photos.",
    " See `empty_frames`.": "",
    "Correct the dates in the table.": "Correct the dates or the clock under Photos.",
    "use --detector detr": "choose that under “Find animals”",
    "unless you add --time-zone": "unless you give the “Time zone”",
    "Then give it again with `wildmatch add STUDY --stations TABLE --replace-stations`.": _STATIONS,
    "Give the table again with `wildmatch add STUDY --stations TABLE`.": _STATIONS,
}
_TYPED = re.compile(r"(?<![^\s(`])(--[a-z][a-z-]*)( [a-z]+(?==))?|`(wildmatch \w+)[^`]*`|`add`")
_OF_TITLES = re.compile(rf", with --column identity={TITLE} .*")
_CLAUSE = re.compile(r"[;:] |,? (?:or|unless) |, (?:and|so|which|as in|as with|since) ")
_INSIDES = "|".join([KEPT, STILLS, BACKUPS, "detections", "matching", "models"])


def in_app_words(message: str, study: Path | None = None, is_reading: bool = False) -> str:
    """Advice to type something gives way to the control that does the same."""
    for phrase, ours in _PHRASES.items():
        message = message.replace(phrase, ours)
    message = _OF_TITLES.sub(", under “Sheet names”.", message)
    if study:
        own = "|".join(map(re.escape, {str(study), str(study.absolute()), str(study.resolve())}))
        insides = rf"(?:{own})[/\\](?:{re.escape(DATABASE)}|(?:{_INSIDES})\b(?:\S*\w)?)"
        message = re.sub(rf"(?<!\S){insides}", "the study", message)
        message = re.sub(rf"(?<!\S)(?:{own})(?=$|['\s,:]|\.(?!\S))", "the study", message)
        message = re.sub(r"(?i)the study, row \d+: ", "", message)  # No screen shows its rows.
        message = re.sub(r"\. the study", ". The study", message)
    controls = _CONTROLS if is_reading else _AFTERWARDS
    lines = (_reworded(line.strip(), controls) for line in message.splitlines())
    lines = (re.sub(r"^the ", "The ", line) for line in lines)
    return re.sub(r"`([^`]*)`", r"“\1”", "\n".join(lines))


def _reworded(line: str, controls: _Controls) -> str:
    def control(typed: re.Match[str]) -> tuple[str, str | None]:
        return next((controls[one] for one in typed.group(0, 1, 3) if one in controls), ("", ""))

    kept, cures = list[str](), list[str]()
    for sentence in re.split(r"(?<=[.?]) ", line):
        if not (found := list(_TYPED.finditer(sentence))):
            kept.append(sentence)
            continue
        if ends := [one.start() for one in _CLAUSE.finditer(sentence, 0, found[0].start())]:
            kept.append(f"{sentence[: ends[-1]]}.")
        elif not kept:  # It gives the cause, and not a cure.
            kept.append(_TYPED.sub(lambda one: control(one)[0] or "that", sentence))
            continue
        cures += [
            f"Fill in {name}." if cure is None else cure for name, cure in map(control, found)
        ]
    return " ".join(filter(None, dict.fromkeys([*kept, *cures])))
