"""Spreading NumPy and OpenCV work over threads, with results that do not depend on how many."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import TypeVar

import cv2
from threadpoolctl import ThreadpoolController

_WORKER = "wildmatch-worker"

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_thread_per_call() -> Iterator[None]:
    if threading.current_thread().name.startswith(_WORKER):
        yield  # The limits are global, and whoever started this thread has set them.
        return
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        cv2.setNumThreads(before)


def map_in_threads(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> list[_Result]:
    with one_thread_per_call():
        pool = ThreadPoolExecutor(threads, _WORKER)
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)


def one_ahead(items: Iterator[_Item]) -> Iterator[_Item]:
    """Makes the next item on another thread while this one is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(list, islice(items, 1))
        while made := coming.result():
            coming = pool.submit(list, islice(items, 1))
            yield made[0]
