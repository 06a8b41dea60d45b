"""The commands that show what is installed, and that it works."""

from typing import Annotated

from typer import Option

import wildmatch
from wildmatch.cli import diagnosing, options, printing
from wildmatch.errors import require_whole_number


def demo(
    out: options.RunFolder = None,
    force: options.Force = False,
    backend: Annotated[str, Option(help="auto, cpu (C++), cuda or numba.")] = "auto",
    threads: Annotated[int | None, Option(help="By default, one per core.")] = None,
    seed: Annotated[int, Option(help="Draws other animals.")] = 0,
) -> None:
    """Draw some animals and match them. Nothing is downloaded."""
    from wildmatch.data.synthetic import draw_collection
    from wildmatch.matching import runs

    require_whole_number("seed", seed, 0)
    runs.check_run_folder(out, force)
    out = out or runs.new_run_folder("demo")
    print("These animals are synthetic: each is drawn with its own coat. Real ones are harder.")
    table = draw_collection(out / "synthetic-photos", seed=seed)
    result = wildmatch.match(
        table, preset="fast", backbone="vlad", mask="centre", backend=backend, threads=threads
    )
    result.save(out, force)
    printing.print_summary(result)
    print(f"The photos are in {table.parent}, and the candidates in {out / 'matches.csv'}")
    diagnosing.report(out)
    print("On your own photos: wildmatch match KNOWN_FOLDER --query NEW_FOLDER")


def info() -> None:
    """Show the back end, the instruction set, the GPUs and the cache."""
    from wildmatch.ops import cuda
    from wildmatch.ops.backends import choose_backend, extension, host_backend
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
    size = sum(file.stat().st_size for file in cache_folder().glob("features/*/*.shard"))
    rows += [
        ["Threads", str(backend.threads)],
        ["Cache", f"{cache_folder()} ({size / 1e6:,.0f} MB)"],
    ]
    printing.print_table(rows, align_right=False)
