"""One `map`, which runs on this machine's threads or on the workers of a Dask scheduler.

The workers only ever help: what they cannot do is done here, by the same code. So the answer, and
any error, is the single machine's.
"""

import asyncio
import math
import os
import threading
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, chdir, closing, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

from wildmatch.errors import InputError, require_extra
from wildmatch.messages import log
from wildmatch.ops import cuda
from wildmatch.ops.backends import Backend, choose_backend
from wildmatch.ops.hardware import has_gpu_driver, thread_count, why_no_gpu
from wildmatch.parallel import stream_from_threads
from wildmatch.storage import cache_folder, writing

_SECONDS_TO_CONNECT = 5

_BUNDLES_PER_WORKER, _TASKS_PER_BUNDLE = 4, 64
_LEAST_WINDOW = 64  # Bundles under way, so that workers which join later find some.

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def connect(scheduler: Any, threads: int, stack: ExitStack) -> Any:
    import dask
    from distributed import Client

    # A bundle holds its photos' keypoints, so Dask's advice on large tasks is of no use.
    stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}))
    if isinstance(scheduler, Client):
        return scheduler
    if not isinstance(scheduler, str) or not scheduler:
        raise InputError(f"scheduler must be local, an address or a Client, not {scheduler!r}.")
    target = stack.enter_context(_local_cluster(threads)) if scheduler == "local" else scheduler
    try:
        client = Client(target, timeout=_SECONDS_TO_CONNECT * (1 if target is scheduler else 12))
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check the address, as in "
            "tcp://host:8786, or use --scheduler local."
        ) from None
    stack.callback(client.close)
    return client


def _gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. The networks use GPUs even if our kernels cannot."""
    count = 0
    if not why_no_gpu():
        count = cuda.extension().device_count()
    elif has_gpu_driver():
        import torch

        count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else [str(one) for one in range(count)])[:count]


def _local_cluster(threads: int) -> Any:
    from distributed import Nanny, Scheduler, SpecCluster

    one_at_a_time = asyncio.Lock()

    class GpuNanny(Nanny):
        """Dask sets `env` only after the worker has imported the main script, and so maybe CUDA."""

        async def instantiate(self) -> Any:
            async with one_at_a_time:
                with patch.dict(os.environ, self.env):
                    return await super().instantiate()

    gpus = _gpus()
    places = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus] or [{}] * threads
    nanny = GpuNanny if gpus else Nanny
    here = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    each = here | {
        "nthreads": max(1, threads // len(places)),
        "memory_limit": 0,
        "silence_logs": 40,
    }
    workers = {n: {"cls": nanny, "options": each | {"env": env}} for n, env in enumerate(places)}
    return SpecCluster(workers, {"cls": Scheduler, "options": here}, silence_logs=40)


class CacheNotShared(InputError):
    pass


@dataclass(frozen=True)
class _Surroundings:
    """What a worker takes over from the command."""

    folder: Path
    cache: Path
    beacon: Path  # A file in the cache, which shows that it is the same one.
    backend: str


@dataclass
class _Cluster:
    client: Any
    surroundings: _Surroundings
    has_warned: bool = False


_current: ContextVar[_Cluster | None] = ContextVar("cluster", default=None)
_one_at_a_time = threading.Lock()  # A bundle uses all of its worker's threads.


@contextmanager
def spreading(scheduler: Any, backend: str, threads: int | None) -> Iterator[None]:
    """`scheduler` is None, "local", an address, or a `distributed.Client`, which is left open."""
    if scheduler is None:
        yield
        return
    require_extra("distributed", "dask", "--scheduler")
    with ExitStack() as stack:
        client = connect(scheduler, thread_count(threads), stack)
        cache = cache_folder().absolute()
        beacon = cache / f".{uuid.uuid4().hex}.part"
        with writing(beacon) as temporary:
            temporary.touch()
        stack.callback(beacon.unlink, missing_ok=True)
        if not client.nthreads():
            log.info("The scheduler has no workers yet. Waiting for the first.")
            client.wait_for_workers(1)
        cluster = _Cluster(client, _Surroundings(Path.cwd(), cache, beacon, backend))
        stack.callback(_current.reset, _current.set(cluster))
        yield


def map(
    work: Callable[[_Task, Backend], _Result],
    count: int,
    task: Callable[[int], _Task],
    backend: Backend,
    threaded: bool = True,
) -> Generator[tuple[int, _Result], None, None]:
    """Each number under `count`, with the result for its task, in any order.

    If the work is `threaded`, each thread takes a task. Otherwise each task gets all the threads.
    """
    left = dict.fromkeys(range(count))
    if count and (cluster := _current.get()):
        for number, result in _on_workers(cluster, work, count, task, threaded):
            del left[number]
            yield number, result
    with closing(_here(work, (task(number) for number in left), backend, threaded)) as results:
        yield from zip(left, results, strict=True)


def _here(
    work: Callable[[_Task, Backend], _Result],
    tasks: Iterable[_Task],
    backend: Backend,
    threaded: bool,
) -> Generator[_Result, None, None]:
    if not threaded:
        return (work(task, backend) for task in tasks)
    alone = replace(backend, threads=1)
    return stream_from_threads(lambda task: work(task, alone), tasks, backend.threads)


def _on_workers(
    cluster: _Cluster, work: Any, count: int, task: Callable[[int], Any], threaded: bool
) -> Iterator[tuple[int, Any]]:
    """Each result is fetched at once, so that a worker which dies later takes none with it."""
    import cloudpickle
    from distributed import as_completed

    try:
        pickled = cloudpickle.dumps(work)
    except TypeError as error:
        return _warn(cluster, error)
    client = cluster.client
    with _reachable():
        # As a task, it is made again if its worker dies; scattered data would be lost.
        sent, running = client.submit(bytes, pickled, pure=False), as_completed(loop=client.loop)
        window = _BUNDLES_PER_WORKER * max(len(client.nthreads()), 1)
    size = min(math.ceil(count / window), _TASKS_PER_BUNDLE)
    waiting = (range(start, min(start + size, count)) for start in range(0, count, size))
    bundles: dict[str, range] = {}
    while True:
        for numbers in islice(waiting, max(window, _LEAST_WINDOW) - len(bundles)):
            # Dask would search a container for tasks of its own.
            bundle = cloudpickle.dumps([task(number) for number in numbers])
            with _reachable():
                future = client.submit(
                    _run, cluster.surroundings, sent, bundle, threaded, pure=False
                )
            bundles[future.key] = numbers
            running.add(future)
        if not bundles:
            return
        numbers = bundles.pop((future := next(running)).key)
        try:
            results = future.result()
        except CacheNotShared:
            raise
        except Exception as error:
            _warn(cluster, error)
        else:
            yield from zip(numbers, results, strict=True)
        future.release()


@contextmanager
def _reachable() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"The Dask scheduler was lost ({error}). Run the command again, and it resumes."
        ) from None


def _warn(cluster: _Cluster, error: Exception) -> None:
    if not cluster.has_warned:
        log.warning(f"Some work could not be done by the workers, and is done here: {error!r}")
    cluster.has_warned = True


@lru_cache(4)
def _unpickled(work: bytes) -> Any:
    """A worker builds each model once."""
    import cloudpickle

    return cloudpickle.loads(work)


def _run(surroundings: _Surroundings, work: bytes, bundle: bytes, threaded: bool) -> Any:
    import cloudpickle
    from distributed import get_worker

    if not surroundings.beacon.exists():
        raise CacheNotShared(
            f"The worker {get_worker().address} does not see the cache {surroundings.cache}. "
            "Set WILDMATCH_CACHE to a folder on storage that all machines share."
        )
    folder = surroundings.folder
    with _one_at_a_time, chdir(folder) if folder.is_dir() else nullcontext():
        os.environ["WILDMATCH_CACHE"] = str(surroundings.cache)
        backend = choose_backend(surroundings.backend, get_worker().state.nthreads)
        return list(_here(_unpickled(work), cloudpickle.loads(bundle), backend, threaded))
