"""Notes, warnings and progress bars. All go to standard error."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from rich import progress as bars
from rich.console import Console

log = logging.getLogger("wildmatch")

_SECONDS_BETWEEN_LINES = 30


class Step(NamedTuple):
    description: str
    done: int
    total: int
    seconds_left: float | None


# It is told of each step of `progress`, and may raise in order to stop the work.
watcher: ContextVar[Callable[[Step], None] | None] = ContextVar("watcher", default=None)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def examples(values: Iterable[object], most: int = 3) -> str:
    listed = [str(value) for value in values]
    return ", ".join(listed[:most]) + (", ..." if len(listed) > most else "")


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. A log file gets a line now and then instead."""
    console = Console(stderr=True)
    display = bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal or total == 0,
    )
    task = display.add_task(description, total=total)
    started = last_line = time.monotonic()
    done, tell = 0, watcher.get()

    def advance(steps: int) -> None:
        nonlocal done, last_line
        done += steps
        display.advance(task, steps)
        now = time.monotonic()
        left = (now - started) * (total - done) / done if done else None
        if tell:
            tell(Step(description, done, total, left))
        elif display.disable and left is not None and now - last_line > _SECONDS_BETWEEN_LINES:
            last_line = now
            log.info(f"{description}: {done:,} of {total:,}, {timedelta(seconds=round(left))} left")

    with display:
        advance(0)
        yield advance
    if tell:
        tell(Step(description, total, total, 0))


@dataclass
class Stopwatch:
    """Seconds spent in each named stage."""

    seconds: dict[str, float] = field(default_factory=dict)
    _running: bool = False

    def rounded(self) -> dict[str, float]:
        return {name: round(taken, 3) for name, taken in self.seconds.items()}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """A stage within another counts towards the outer one only."""
        started, inner, self._running = time.perf_counter(), self._running, True
        try:
            yield
        finally:
            self._running = inner
        if not inner:
            self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - started
