"""The `wildmatch` command. Exit status: 0 done, 2 bad input, 1 anything else."""

import io
import logging
import sys
from typing import Annotated

import typer

from wildmatch.cli import (
    about,
    cataloguing,
    diagnosing,
    explaining,
    identifying,
    matching,
    models,
    prepare,
    studying,
    training,
)
from wildmatch.cli.options import with_option_groups
from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.version import __version__

app = typer.Typer(
    help="Tell individual wild animals apart in photographs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    about.demo,
    studying.add,
    studying.open,
    studying.correct,
    studying.describe,
    studying.restore,
    studying.history,
    studying.undo,
    diagnosing.detect,
    matching.match,
    identifying.identify,
    cataloguing.enrol,
    cataloguing.check,
    cataloguing.export,
    identifying.tune,
    identifying.ensemble,
    matching.sweep,
    matching.evaluate,
    training.mine,
    diagnosing.mask,
    diagnosing.audit,
    diagnosing.cfr,
    diagnosing.report,
    prepare.stats,
    models.models,
    about.cache,
    about.info,
):
    app.command()(with_option_groups(command))
app.add_typer(prepare.app, name="prepare")
app.add_typer(explaining.app, name="explain")
app.add_typer(training.app, name="finetune")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"wildmatch {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, since a progress bar replaces it while it shows.
        prefix = "Warning: " if record.levelno == logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    notes = _Notes()
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="wildmatch")
    except (InputError, OSError) as error:
        log.error(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        log.error(
            "Error: out of memory. Lower --k, work on fewer photos at a time, or spare a GPU "
            "with --backend cpu."
        )
        sys.exit(1)
    finally:
        log.removeHandler(notes)
