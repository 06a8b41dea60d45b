"""The commands that show what is installed and stored, fetch models, and show that it works."""

import filecmp
from collections.abc import Callable
from contextlib import closing
from os.path import lexists
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import wildmatch
from wildmatch.cli import flags, printing
from wildmatch.cli.printing import print_table
from wildmatch.errors import InputError, require_whole_number

_SYNTHETIC = "These animals are synthetic: each is drawn with its own coat. Real ones are harder."


def demo(
    out: flags.RunFolder = None,
    force: flags.Force = False,
    backend: Annotated[str, Option(help="auto, cpu (C++), cuda or numba.")] = "auto",
    threads: Annotated[int | None, Option(help="By default, one per core.")] = None,
    seed: Annotated[int, Option(help="Draws other animals.")] = 0,
    survey: Annotated[
        bool, Option("--survey", help="Make a study of a camera-trap survey of known density.")
    ] = False,
) -> None:
    """Draw some animals and match them. Nothing is downloaded."""
    from wildmatch.datasets.synthetic import draw_collection
    from wildmatch.runs import folders
    from wildmatch.runs.folders import files_of

    require_whole_number("seed", seed, 0)
    with folders.run_folder(out, "demo") as out:
        options: dict[str, Any] = {"preset": "fast", "backbone": "vlad", "mask": "centre"}
        options |= {"backend": backend, "threads": threads}
        if survey:
            return _survey_in(out, seed, **options)
        folders.check_run_folder(out, force, files_of("match"))
        print(_SYNTHETIC)
        photos = _drawn_in(out, lambda folder: draw_collection(folder, seed=seed))
        result = wildmatch.match(photos, **options)
        result.save(out, force)
        printing.print_summary(result)
        print(f"The photos are in {photos}, and the candidates in {out / 'matches.csv'}")
        printing.write_report(out)
    print("On your own photos: wildmatch match KNOWN_FOLDER --query NEW_FOLDER")


def _survey_in(out: Path, seed: int, **options: Any) -> None:
    from wildmatch.cli.estimate_commands import print_estimates
    from wildmatch.datasets.synthetic_survey import SimulatedSurvey

    design, folder = SimulatedSurvey(), printing.quoted(out / "study")
    if lexists(out / "study"):  # It may hold someone's decisions, so not even --force replaces it.
        raise InputError(f"{folder} exists already. Open it, or choose another --out.")
    print(_SYNTHETIC)
    photos = _drawn_in(out, lambda folder: design.draw(folder, seed))
    with closing(wildmatch.Study(out / "study")) as study:
        table, stations = photos / "metadata.csv", photos / "stations.csv"
        study.add(table, "2024", stations=stations, detector="none", **options)
        print(
            f"{design.rows**2} cameras ran for {design.weeks} weeks. The first half of the photos "
            "have names, and the rest wait for your review."
        )
        print_estimates(wildmatch.estimate(study))
    print(
        f"The true density is {design.density:g}, and the true names are in {photos / 'truth.csv'}"
    )
    print(f"Next: wildmatch open {folder}")
    print("Answer the questions in Review. The Overview then has the density and the report.")


def _drawn_in(out: Path, draw: Callable[[Path], Path]) -> Path:
    """A folder of drawn photos. One that holds anything else is left as it is."""
    from wildmatch.io.paths import DRAWN
    from wildmatch.storage import move, scratch_folder

    with scratch_folder(out) as scratch:
        drawn = draw(scratch / DRAWN).parent
        files = [file.relative_to(drawn) for file in drawn.rglob("*.*")]
        folder, number = out / DRAWN, 1
        while folder.exists() or folder.is_symlink():
            if len(filecmp.cmpfiles(drawn, folder, files, shallow=False)[0]) == len(files):
                return folder
            number += 1
            folder = out / f"{DRAWN}-{number}"
        return move(drawn, folder)


def info() -> None:
    """Show the back end, the instruction set, the GPUs and the cache."""
    from wildmatch.ops import cuda
    from wildmatch.ops.backends import choose_backend
    from wildmatch.ops.hardware import extension, host_backend
    from wildmatch.storage import cache_folder

    backend = choose_backend()
    rows = [["Version", wildmatch.__version__], ["Back end", backend.name]]
    if chosen := host_backend("auto", 1).instruction_set:
        offered = ", ".join(extension().instruction_sets())
        rows.append(["Instruction set", f"{chosen} (of {offered})"])
    try:
        kernels = cuda.extension()
        cards = ", ".join(map(kernels.device_name, range(kernels.device_count())))
        rows += [["CUDA built for", kernels.ARCHITECTURES], ["GPUs", cards or "none found"]]
    except ImportError:
        rows.append(["CUDA built for", "nothing; it needs nvcc at install"])
    rows += [
        ["Threads", str(backend.threads)],
        ["Cache", str(cache_folder())],
    ]
    printing.print_table(rows, align_right=False)


def cache(
    prune: Annotated[bool, Option("--prune", help="Remove what has not been used lately.")] = False,
    older_than: Annotated[str, Option(help="How long ago is not lately.")] = "30d",
    clear: Annotated[bool, Option("--clear", help="Remove all but the weights.")] = False,
) -> None:
    """Show what the cache holds, or prune it. What is removed is made again when it is needed."""
    from wildmatch import cache_upkeep
    from wildmatch.io.times import parse_duration
    from wildmatch.storage import cache_folder

    age = parse_duration(older_than, "--older-than")
    if prune or clear:
        print(f"Freed {cache_upkeep.prune(age * (not clear)) / 1e6:,.1f} MB.")
    print(f"In {cache_folder()}:")
    found, rows = list(cache_upkeep.entries()), [["", "MB", "last used"]]
    for kind in sorted({entry.kind for entry in found}):
        sizes, times = zip(*((e.size, e.used) for e in found if e.kind == kind), strict=True)
        rows.append([kind, f"{sum(sizes) / 1e6:,.1f}", f"{max(times):%Y-%m-%d}"])
    printing.print_table([*rows, ["all", f"{sum(e.size for e in found) / 1e6:,.1f}", ""]])


def models(
    names: Annotated[list[str] | None, Argument(help="These only. timm:NAME works too.")] = None,
    fetch: Annotated[
        bool, Option("--fetch", help="Download them; with no names, those that the defaults use.")
    ] = False,
) -> None:
    """List the models, their licences and which are on disk; or fetch them, to work offline."""
    from wildmatch.models.registry import DEFAULTS, MODELS, Model
    from wildmatch.models.resolving import timm_source
    from wildmatch.models.weights import WeightsUnavailable

    chosen, failures = {}, []
    for name in names or (DEFAULTS if fetch else MODELS):
        if name.startswith("timm:"):
            chosen[name] = Model("backbone", "See its page on the hub", (timm_source(name),))
        elif name in MODELS:
            chosen[name] = MODELS[name]
        else:
            raise InputError(f"There is no model {name!r}. Use timm:NAME, or: {', '.join(MODELS)}.")
    for source in (
        [source for model in chosen.values() for source in model.sources] if fetch else []
    ):
        try:
            source.find()
        except WeightsUnavailable as error:
            failures.append(str(error))

    rows = [["Model", "Role", "On disk", "Licence"]]
    for name, model in chosen.items():
        on_disk = all(source.on_disk() for source in model.sources)
        rows.append([name, model.role, "yes" if on_disk else "no", model.licence])
    print_table(rows, align_right=False)
    if fetch and not names:
        print(
            "These serve matching, and finding animals in camera-trap frames. Fetch others by "
            "name: detr for hand-held photos or in place of megadetector, and sam2 for masks."
        )
    if failures:
        raise InputError("\n".join(failures))
    if not fetch:
        print("Before going offline, run `wildmatch models --fetch`, with the names of any others.")
