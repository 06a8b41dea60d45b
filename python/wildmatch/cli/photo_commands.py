"""The commands that look at the photos themselves, and at what a method sees in them."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import wildmatch
from wildmatch.cli import flags, printing
from wildmatch.cli.flags import OF_SCORING, flag, passing_on


@passing_on(
    "detect",
    *("device", "threads", "scheduler"),
    detector=flag(
        str,
        "motion: for fixed cameras, with no weights. megadetector. detr: for hand-held photos. "
        "auto: motion, with the best network that can be had.",
    ),
    min_confidence=flag(
        float | None, "Of a network's box. By default 0.2 for megadetector and 0.7 for detr."
    ),
    folders=flag(str, "What the folders are named after: auto, stations or individuals."),
)
def detect(
    frames: Annotated[Path, Argument(help="A folder or table of whole frames and video clips.")],
    reading: flags.Reading,
    output: flags.Output,
    **given: Any,
) -> None:
    """Find the animals in whole frames and clips, and write a table with a row for each."""
    from wildmatch.runs.folders import read_run
    from wildmatch.ui.report.photo_reports import detect_table

    photos = reading.load(frames, clips=True)
    with output.folder("detect") as folder:
        found = wildmatch.detect(photos, folder, force=output.force, **given)
        printing.print_table(detect_table(read_run(folder))[1:])
        if len(found):
            print(f"Use {printing.quoted(folder)} as the DATA of other commands.")
        printing.write_report(folder)


@passing_on(
    "mask",
    *("strict", "device", "threads"),
    mask=flag(
        str,
        "auto: the given mask, else sam3 with --prompt, else sam2. sam2, sam3: that model's for "
        "every row. none: only the boxes of --detections.",
    ),
    prompt=flag(str | None, "What sam3 is to look for: Salamander."),
    instances=flag(str, "Of what sam3 finds, keep the best, or merge."),
    detections=flag(Path | None, "MegaDetector's JSON. Each animal in it becomes a row."),
    min_confidence=flag(float, "Of a detection that is used."),
)
def mask(input: flags.Input, output: flags.Output, **given: Any) -> None:
    """Write a mask for each animal, and a table that names them."""
    from wildmatch.evaluation.masks import destinations
    from wildmatch.runs.folders import read_run, run_folder
    from wildmatch.ui.report.photo_reports import mask_table

    photos, out = input.photos(), output.out
    with run_folder(out and destinations(out)[0], "mask") as folder:
        wildmatch.mask(photos, out or folder, force=output.force, **given)
        printing.print_table(mask_table(read_run(folder))[1:])
        print(
            f"Use {printing.quoted(destinations(out or folder)[1])} as the DATA of other commands."
        )
        printing.write_report(folder)


@passing_on(
    "audit",
    *("prompt", "device", "threads"),
    run=flag(Path | None, "A run on these photos, for the accuracy of flagged queries."),
    mask=flag(str, "auto (the given mask, else an estimate), sam2 or sam3."),
)
def audit(input: flags.Input, output: flags.Output, **given: Any) -> None:
    """Flag photos that are dark, blurred, damaged, empty or duplicated. Nothing is removed."""
    from wildmatch.runs.folders import read_run
    from wildmatch.ui.report.photo_reports import audit_table

    with output.folder("audit") as folder:
        wildmatch.audit(input.photos(), folder, force=output.force, **given)
        printing.print_table(audit_table(read_run(folder)))
        print(f"Each photo's flags and measures are in {folder / 'audit.csv'}")
        printing.write_report(folder)


@passing_on(
    "cfr",
    *OF_SCORING,
    k=flag(str, "Candidates to score per query, or all.", "--k"),
    outline_is_biometric=flag(
        bool, "As for fins: a silhouette is no shortcut.", "--outline-is-biometric"
    ),
    other_encounters=flag(
        bool, "Bar a photo's own encounter, which the paper keeps.", "--other-encounters"
    ),
)
def cfr(input: flags.Input, output: flags.Output, **given: Any) -> None:
    """Measure whether a method needs the animal, or can tell it by its background or outline."""
    from wildmatch.ui.report.photo_reports import cfr_paragraphs, cfr_table

    with output.folder("cfr") as folder:
        found = wildmatch.cfr(input.photos(), folder, force=output.force, **given)
        printing.print_table(cfr_table(found))
        print(*cfr_paragraphs(found), sep="\n")
        printing.write_report(folder)
