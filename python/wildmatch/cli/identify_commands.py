"""The commands that name animals, known and new."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import wildmatch
from wildmatch.cli import flags, printing
from wildmatch.cli.flags import OF_SCORING, flag, passing_on
from wildmatch.errors import InputError
from wildmatch.messages import counted, log
from wildmatch.options import OF_DESCRIBING

if TYPE_CHECKING:
    from wildmatch.openset.identify_result import IdentifyResult

Submission = Annotated[
    str | None, Option(help="Also write submission.csv for animalclef2025 or animalclef2026.")
]
_FEW_QUERIES = 20
_MANY_FAILURES = 0.4
_SWALLOWED_SHARE, _SWALLOWED_PHOTOS = 0.5, 10


@passing_on(
    "identify",
    *OF_SCORING,
    *("by", "top", "false_match_rate", "max_speed", "scheduler"),
    config=flag(
        str | None,
        "A file from `wildmatch tune`, or the paper's settings: lynx, salamander, turtle, "
        "horned-lizard, or animalclef2026 for all four.",
    ),
    answers=flag(
        list[Path] | None,
        "Your answers to questions.csv: query, other, and same as yes, no or unsure. Give the "
        "files of all rounds.",
    ),
    stations=flag(Path | None, "A table of the stations' positions. Nearby animals come first."),
)
def identify(
    inputs: flags.Inputs,
    output: flags.Output,
    submission: Submission = None,
    learn: Annotated[
        float | None,
        Option(help="First learn the coat for so many minutes, from the gallery or the queries."),
    ] = None,
    **given: Any,
) -> None:
    """Say which known individual each query shows, and group the photos of new ones."""
    kind = {"by": given["by"], "submission": _is_wanted(submission)}
    files = inputs.data, inputs.query, given["stations"], *(given["answers"] or ())
    with output.folder("identify", *files, **kind) as out:
        photos = inputs.both()
        if learn is not None:
            given["tuned"] = [_learned(photos, out / "model", learn, given)]
        _finish(wildmatch.identify(*photos, **given), out, output.force, submission)


def _learned(photos: Any, folder: Path, minutes: float, given: dict[str, Any]) -> Path:
    from wildmatch.io.photos import sides
    from wildmatch.training.gallery import can_learn_from

    if given["tuned"]:
        raise InputError("--learn makes a model, and --tuned names one. Give only one of them.")
    source = photos[0]
    if not can_learn_from(sides(source)[0]):
        log.info("The gallery has too few names, so the coat is learned from the queries' matches.")
        source = wildmatch.identify(*photos, **given)
    settings = {name: given[name] for name in OF_DESCRIBING}
    wildmatch.finetune_descriptor(source, folder, minutes=minutes, force=True, **settings)
    print(f"In later rounds, give --tuned {printing.quoted(folder)} in place of --learn.")
    return folder


def ensemble(
    runs: Annotated[list[Path], Argument(help="Runs of `identify` on the same queries.")],
    output: flags.Output,
    submission: Submission = None,
    seed: Annotated[int, Option(help="Seeds the clustering.")] = 0,
) -> None:
    """Combine several runs of `identify` by a vote."""
    from wildmatch.runs.folders import read_run

    kind = {"by": read_run(runs[0])["settings"].get("by"), "submission": _is_wanted(submission)}
    with output.folder("ensemble", *(run / "run.json" for run in runs), **kind) as out:
        _finish(wildmatch.ensemble(runs, seed), out, output.force, submission)


@passing_on("tune", *OF_SCORING, "force", trials=flag(int, "Settings to try, per species."))
def tune(
    input: flags.Input,
    out: Annotated[Path, Option(help="The file to write.")] = Path("config.json"),
    **given: Any,
) -> None:
    """Search for the thresholds of `identify` on the gallery, and write them for --config."""
    written = wildmatch.tune(input.photos(), out, **given)
    for name, entry in written["species"].items():
        held = entry["held_out"]
        print(
            f"{'' if name == '*' else name + ': '}On {counted(held['queries'], 'photo')} of "
            f"{counted(held['individuals'], 'individual')} that were not tuned on:"
        )
        printing.print_open_set({"  untuned": held["before"], "  tuned": held["after"]})
    print(f"Use it with: wildmatch identify --config {printing.quoted(out)}")


def _is_wanted(submission: str | None) -> bool:
    from wildmatch.openset.identify_result import require_competition

    if submission:
        require_competition(submission)
    return bool(submission)


def _finish(result: "IdentifyResult", out: Path, force: bool, submission: str | None) -> None:
    from wildmatch.io.tables import write_table
    from wildmatch.runs.folders import adding

    record, counts = result.record, result.counts
    result.save(out, force)
    if submission:
        with adding(out, "submission.csv") as path:
            write_table(path, result.submission(submission))
    if len(result.queries) <= _FEW_QUERIES:
        printing.print_identities(result.to_frame())
    rows = [[status, f"{n['photos']:,}", n["individuals"] or ""] for status, n in counts.items()]
    individuals = sum(n["individuals"] for n in counts.values())
    printing.print_table(
        [["", "photos", "individuals"], *rows, ["all", f"{len(result.queries):,}", individuals]]
    )
    bases = [details["chosen_by"] for details in record.get("species", {}).values()]
    printing.print_census(result.census, has_interval="config" not in bases)
    rate = record["settings"]["false_match_rate"]
    for name, details in record.get("species", {}).items():
        basis = {
            "config": f"from {record['settings']['config']}",
            "held-out individuals": "chosen on individuals held out of the gallery",
            "false-match rate": f"set for a false-match rate of {rate:.1%}",
        }[details["chosen_by"]]
        print(f"{name + ': ' if name else ''}Preset {details['preset']}, with thresholds {basis}.")
    _suggest_learning(record)
    printing.print_flanks(result.queries, result.assignments["identity"])
    _warn_of_one_large_cluster(result)
    if result.metrics:
        printing.print_open_set_metrics(result.metrics)
    if record["seconds"]:
        printing.print_seconds(record)
    print(f"The answers are in {out / 'identities.csv'}")
    if len(result.questions):
        print(
            f"{out / 'questions.csv'} has {counted(len(result.questions), 'pair')} in doubt, the "
            "most useful first. Fill in `same` in a copy, and add --answers FILE."
        )
    printing.write_report(out)
    print(f"Review them there, then: wildmatch enrol {printing.quoted(out)} --decisions FILE")


def _suggest_learning(record: dict[str, Any]) -> None:
    rates = [1 - one.get("hit_rate", 1) for one in record.get("species", {}).values()]
    if max(rates, default=0) > _MANY_FAILURES and not record["settings"]["tuned"]:
        print(
            f"About {max(rates):.0%} of the pairs of photos of one animal fail to match. "
            "Adding --learn 10 may find more of them."
        )


def _warn_of_one_large_cluster(result: "IdentifyResult") -> None:
    answers = result.assignments
    for _, names in answers["identity"][answers["identity"] != ""].groupby(answers["species"]):
        name, size = next(iter(names.value_counts().items()))
        if size >= _SWALLOWED_PHOTOS and size > _SWALLOWED_SHARE * len(names):
            log.warning(
                f"One cluster, {name}, holds {size:,} of {len(names):,} photos. Unless they show "
                "one animal, the thresholds are too loose, or the background is being matched."
            )
