import statistics
import time

from wildmatch.cli.printing import with_interval


def median_seconds(functions, rounds):
    """Times the functions in turn, so that a busy neighbour slows all of them alike."""
    seconds = {name: [] for name in functions}
    for _ in range(rounds):
        for name, function in functions.items():
            started = time.perf_counter()
            function()
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(times) for name, times in seconds.items()}


def accuracy(metrics):
    return ", ".join(
        f"{name} {with_interval(metrics[name], *metrics['intervals'][name])}"
        for name in ("top1", "top5", "balanced_top1", "candidate_recall")
    )
