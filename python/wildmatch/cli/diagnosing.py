"""The commands that look at the photos themselves, and at what a method sees in them."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import wildmatch
from wildmatch.cli import options, printing
from wildmatch.cli.options import SCORING, flag, passing_on, switch


@passing_on(
    *("device", "threads", "scheduler"),
    detector=flag(
        str,
        "auto",
        "motion: for fixed cameras, with no weights. megadetector. detr: for hand-held photos. "
        "auto: motion, with the best network that can be had.",
    ),
    min_confidence=flag(
        float | None, None, "Of a network's box. By default 0.2 for megadetector and 0.7 for detr."
    ),
    folders=flag(str, "auto", "What the folders are named after: auto, stations or individuals."),
)
def detect(
    frames: Annotated[Path, Argument(help="A folder or table of whole frames and video clips.")],
    reading: options.Reading,
    output: options.Output,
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
        report(folder)


@passing_on(
    *("strict", "device", "threads"),
    mask=flag(
        str,
        "auto",
        "auto: the given mask, else sam3 with --prompt, else sam2. sam2, sam3: that model's for "
        "every row. none: only the boxes of --detections.",
    ),
    prompt=flag(str | None, None, "What sam3 is to look for: Salamander."),
    instances=flag(str, "best", "Of what sam3 finds, keep the best, or merge."),
    detections=flag(Path | None, None, "MegaDetector's JSON. Each animal in it becomes a row."),
    min_confidence=flag(float, 0.2, "Of a detection that is used."),
)
def mask(input: options.Input, output: options.Output, **given: Any) -> None:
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
        report(folder)


@passing_on(
    *("prompt", "device", "threads"),
    run=flag(Path | None, None, "A run on these photos, for the accuracy of flagged queries."),
    mask=flag(str, "auto", "auto (the given mask, else an estimate), sam2 or sam3."),
)
def audit(input: options.Input, output: options.Output, **given: Any) -> None:
    """Flag photos that are dark, blurred, damaged, empty or duplicated. Nothing is removed."""
    from wildmatch.runs.folders import read_run
    from wildmatch.ui.report.photo_reports import audit_table

    with output.folder("audit") as folder:
        wildmatch.audit(input.photos(), folder, force=output.force, **given)
        printing.print_table(audit_table(read_run(folder)))
        print(f"Each photo's flags and measures are in {folder / 'audit.csv'}")
        report(folder)


@passing_on(
    *SCORING,
    k=(options.K, "all"),
    outline_is_biometric=switch(
        "--outline-is-biometric", "As for fins: a silhouette is no shortcut."
    ),
    other_encounters=switch(
        "--other-encounters", "Bar a photo's own encounter, which the paper keeps."
    ),
)
def cfr(input: options.Input, output: options.Output, **given: Any) -> None:
    """Measure whether a method needs the animal, or can tell it by its background or outline."""
    from wildmatch.ui.report.photo_reports import cfr_paragraphs, cfr_table

    with output.folder("cfr") as folder:
        found = wildmatch.cfr(input.photos(), folder, force=output.force, **given)
        printing.print_table(cfr_table(found))
        print(*cfr_paragraphs(found), sep="\n")
        report(folder)


def report(run: Annotated[Path, Argument(help="The folder of a run.")]) -> None:
    """Write a run's report.html again."""
    print(f"To see the pictures, open {wildmatch.write_report(run)}")
