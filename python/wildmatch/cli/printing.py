"""What the commands print on standard output."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import wildmatch
from wildmatch.messages import counted
from wildmatch.shell import quoted as quoted

if TYPE_CHECKING:
    import pandas as pd

    from wildmatch.io.photos import Photos
    from wildmatch.runs.match_result import MatchResult

METRIC_LABELS = {
    "top1": "top-1",
    "top5": "top-5",
    "top10": "top-10",
    "balanced_top1": "balanced top-1",
    "map": "mAP",
    "candidate_recall": "candidate recall",
}


def print_table(rows: Sequence[Sequence[object]], align_right: bool = True) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pad = str.rjust if align_right else str.ljust
    for first, *rest in cells:
        print("  ".join([first.ljust(widths[0]), *map(pad, rest, widths[1:])]).rstrip())


def with_interval(share: float, low: float, high: float) -> str:
    return f"{share:.1%} ({100 * low:.1f}-{100 * high:.1f})"


def print_metrics(metrics: Mapping[str, Any]) -> None:
    print(f"Accuracy on {counted(metrics['queries'], 'labelled query', 'labelled queries')}:")
    print_table(
        [
            [f"  {label}", with_interval(metrics[name], *metrics["intervals"][name])]
            for name, label in METRIC_LABELS.items()
        ]
    )
    print("  In brackets: 95% intervals, resampled over individuals.")
    for row in metrics["by_gallery_photos"]:
        if row["gallery_photos"] == "0":
            print(
                f"  {row['queries']:,} of them show no individual of the gallery, and are misses."
            )
    if "calibration_error" in metrics:
        print(f"  Calibration error of the top match: {metrics['calibration_error']:.2f}")
    if pooled := metrics.get("by_encounter"):
        print(
            f"Per encounter, not per photo ({pooled['encounters']:,} of them): "
            f"top-1 {pooled['top1']:.1%}, top-5 individuals {pooled['top5']:.1%}."
        )


def print_breakdown(metrics: Mapping[str, Any]) -> None:
    header = ["Gallery photos of the individual", "queries", *METRIC_LABELS.values()]
    rows = [
        [row["gallery_photos"], row["queries"], *(f"{row[name]:.1%}" for name in METRIC_LABELS)]
        for row in metrics["by_gallery_photos"]
    ]
    print_table([header, *rows])


def print_open_set(rows: Mapping[str, Mapping[str, Any]]) -> None:
    labels = {
        "ari": "ARI",
        "v_measure": "V-measure",
        "baks": "BAKS",
        "baus": "BAUS",
        "geometric_mean": "their mean",
    }
    lines = [
        [name, *("" if one[key] is None else f"{one[key]:.3f}" for key in labels)]
        for name, one in rows.items()
    ]
    print_table([["", *labels.values()], *lines])


def print_open_set_metrics(metrics: Mapping[str, Any]) -> None:
    print(f"Accuracy on {counted(metrics['queries'], 'labelled query', 'labelled queries')}:")
    each = {f"  {name}": one for name, one in metrics.get("by_species", {}).items()}
    print_open_set(each | {"  mean" if each else "": metrics})


def print_identities(answers: "pd.DataFrame") -> None:
    rows = []
    for one in answers.to_dict("records"):
        # Rounding must not turn doubt into certainty.
        chance = one["probability"]
        chance = f"{chance if chance in (0, 1) else min(max(chance, 0.01), 0.99):.0%}"
        if one["status"] == "known":
            remark = chance
        else:
            remark = f"likeliest known: {one['candidate']}, {chance}" if one["candidate"] else ""
        rows.append([one["query"], one["status"], one["identity"], remark])
    print_table(rows, align_right=False)
    print()


def print_census(census: Mapping[str, Any], has_interval: bool = True) -> None:
    each = {f"  {name}: ": one for name, one in census.get("by_species", {}).items()}
    for label, one in ({"The queries show about ": census} | each).items() if census else ():
        print(
            f"{label}{counted(one['individuals'], 'animal')} ({'90% interval ' * has_interval}"
            f"{one['low']:,} to {one['high']:,}), of which {one['new']:,} new "
            f"({one['new_low']:,} to {one['new_high']:,})."
        )


def print_summary(result: "MatchResult") -> None:
    settings, identities = result.record["settings"], result.gallery["identity"]
    print(
        f"Matched {counted(len(result.queries), 'query', 'queries')} against "
        f"{counted(len(identities), 'gallery photo')} of "
        f"{counted(len(set(result.individuals[1]) - {-1}), 'individual')} "
        f"(preset {settings['preset']}, k = {settings['k']}, backbone {settings['backbone']})."
    )
    print_fit(result.record)
    asides = {
        "Unlabelled gallery photos": (identities == "").sum(),
        "Unlabelled queries": (result.truth == "").sum(),
        "Skipped photos, listed in skipped.csv": len(result.skipped),
        "Unidentifiable queries, which score 0 against every candidate": (
            ~result.scores.any(axis=1) & (result.candidates[:, 0] >= 0)
        ).sum(),
    }
    for label, count in asides.items():
        if count:
            print(f"{label}: {count:,}")
    if result.metrics:
        print_metrics(result.metrics)
    elif (result.truth != "").any():
        print("No query's identity is among its possible candidates, so accuracy is not measured.")
    print_seconds(result.record)


def print_fit(record: Mapping[str, Any]) -> None:
    fit = record.get("fit") or {}
    if top1 := fit.get("gallery_top1"):
        stages = ", ".join(fit["weights"]) or "none"
        print(
            f"Top-1 of the gallery against itself: {top1['fast']:.1%} fast, {top1['accurate']:.1%} "
            f"accurate. Later stages that are used: {stages}."
        )
    elif stages := ", ".join(fit.get("weights", ())):
        print(f"The gallery has too few pairs to weigh stages on, so these count little: {stages}.")


def print_seconds(record: Mapping[str, Any]) -> None:
    stages = (f"{stage} {seconds:.1f}" for stage, seconds in record["seconds"].items())
    print(f"Seconds: {', '.join(stages)}")


def print_flanks(photos: "Photos", identities: Any = None) -> None:
    from wildmatch.io.names import full_names
    from wildmatch.io.photos import flanks
    from wildmatch.population.flanks import about_flanks, count_flanks

    table = photos.table if identities is None else photos.table.assign(identity=list(identities))
    if counts := count_flanks(full_names(table), flanks(photos)):
        print(about_flanks(counts))


def write_report(run: Path) -> None:
    print(f"To see the pictures, open {wildmatch.write_report(run)}")
