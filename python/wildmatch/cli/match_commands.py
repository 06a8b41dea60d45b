"""The commands that rank photos, and measure a ranking."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import wildmatch
from wildmatch.cli import flags, printing
from wildmatch.cli.flags import OF_SCORING, flag, passing_on
from wildmatch.errors import InputError


@passing_on(
    "match", *OF_SCORING, "by", "candidates", "top", "leave_one_out", "together", "scheduler"
)
def match(inputs: flags.Inputs, output: flags.Output, **given: Any) -> None:
    """Rank the gallery's photos for each query."""
    from wildmatch.runs import folders
    from wildmatch.training.gallery import can_learn_from

    with output.folder(
        "match", inputs.data, inputs.query, given["candidates"], by=given["by"]
    ) as out:
        result = wildmatch.match(*inputs.both(), **given)
        result.save(out, output.force)
        if "reliability" in result.metrics:
            from wildmatch.io.plots import plot_reliability

            with folders.adding(out, "reliability.png") as path:
                plot_reliability({"Top match": result.metrics["reliability"]}, path)
        printing.print_summary(result)
        print(f"The candidates are in {out / 'matches.csv'}")
        if result.encounters is not None:
            print(f"One answer per encounter is in {out / 'encounters.csv'}")
        printing.write_report(out)
    if not (given["tuned"] or given["leave_one_out"]) and can_learn_from(result.photos["gallery"]):
        print(
            "This gallery can be learned from, which is often more accurate. With the same DATA, "
            "run `wildmatch finetune descriptor --out model`, then add `--tuned model` here."
        )


@passing_on(
    "sweep",
    *OF_SCORING,
    *("candidates", "leave_one_out", "scheduler"),
    k=flag(list[str], "The values of k, as in 10,100.", "--k"),
    preset=flag(list[str] | None, "One or several, as in fast,global. By default auto."),
)
def sweep(inputs: flags.Inputs, output: flags.Output, **given: Any) -> None:
    """Measure accuracy and time at several values of k, matching each pair once."""
    from wildmatch.evaluation.sweeps import run_sweep
    from wildmatch.io.plots import plot_sweep
    from wildmatch.io.tables import write_table
    from wildmatch.runs import folders

    budgets = [flags.parse_k(text) for text in ",".join(given.pop("k")).split(",")]
    presets = [name.strip() for name in ",".join(given.pop("preset") or ["auto"]).split(",")]
    with output.folder("sweep", inputs.data, inputs.query, given["candidates"]) as out:
        table, last = run_sweep(*inputs.both(), budgets, presets, given.pop("scheduler"), given)
        swept = {name: table[name].unique().tolist() for name in ("preset", "k")}
        record = {**last.record, "command": "sweep", "settings": last.record["settings"] | swept}
        with folders.writing_run(out, record, output.force):
            write_table(out / "sweep.csv", table)
            write_table(out / "skipped.csv", last.skipped)
            plot_sweep(table, out / "sweep.png")

        shown = ["top1", "top5", "balanced_top1", "candidate_recall"]
        lines = [["preset", "k", *(printing.METRIC_LABELS[name] for name in shown), "seconds"]]
        for row in table.to_dict("records"):
            shares = (
                printing.with_interval(row[n], row[f"{n}_low"], row[f"{n}_high"]) for n in shown
            )
            lines.append([row["preset"], row["k"], *shares, f"{row['seconds']:.1f}"])
        printing.print_table(lines)
        print(f"The table and its plots are in {out}")
        printing.write_report(out)


def evaluate(
    run: Annotated[Path, Argument(help="The folder of a run.")],
    reading: flags.Reading,
    truth: Annotated[Path | None, Option(help="A table with the queries' identities.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Measure a run's accuracy, overall and by gallery photos per individual."""
    from wildmatch.runs.folders import adding
    from wildmatch.storage import write_json

    metrics = wildmatch.evaluate(run, reading.load(truth) if truth else None).metrics
    if not metrics:
        raise InputError(
            f"No query of {run} is labelled with an individual of its gallery. "
            "Add --truth TABLE, with the columns `path` and `identity`."
        )
    if truth:
        with adding(run, "metrics.json") as path:
            write_json(path, metrics)
    if as_json:
        print(json.dumps(metrics, indent=2))
    elif "ari" in metrics:
        printing.print_open_set_metrics(metrics)
    else:
        printing.print_metrics(metrics)
        print()
        printing.print_breakdown(metrics)


def report(run: Annotated[Path, Argument(help="The folder of a run.")]) -> None:
    """Write a run's report.html again."""
    printing.write_report(run)
