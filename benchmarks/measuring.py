import shutil
import statistics
import threading
import time
from contextlib import contextmanager

import psutil

from wildmatch.cli.printing import with_interval
from wildmatch.storage import cache_folder


def forget_scores():
    """So that the next run works them out, from cached features."""
    for folder in cache_folder().glob("features/scores-*"):
        shutil.rmtree(folder)


def timed(function):
    started = time.perf_counter()
    return function(), time.perf_counter() - started


def median_seconds(functions, rounds):
    """Times the functions in turn, so that a busy neighbour slows all of them alike."""
    seconds = {name: [] for name in functions}
    for _ in range(rounds):
        for name, function in functions.items():
            started = time.perf_counter()
            function()
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(times) for name, times in seconds.items()}


@contextmanager
def peak_memory():
    """Yields a list whose one item is the most bytes held so far, beyond mapped files."""
    peak, finished = [0], threading.Event()

    def watch():
        while not finished.wait(0.05):
            memory = psutil.Process().memory_info()
            peak[0] = max(peak[0], memory.rss - memory.shared)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        finished.set()


def accuracy(metrics):
    return ", ".join(
        f"{name} {with_interval(metrics[name], *metrics['intervals'][name])}"
        for name in ("top1", "top5", "balanced_top1", "candidate_recall")
    )
