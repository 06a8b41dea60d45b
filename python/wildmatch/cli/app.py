"""The `wildmatch` command. Exit status: 0 done, 2 bad input, 1 anything else."""

import io
import logging
import os
import sys
from typing import Annotated

import typer

from wildmatch.cli import (
    catalogue_commands,
    estimate_commands,
    explain_commands,
    finetune_commands,
    identify_commands,
    match_commands,
    photo_commands,
    prepare_commands,
    setup_commands,
    study_commands,
    team_commands,
)
from wildmatch.cli.flags import register
from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.version import __version__

app = typer.Typer(
    help="Tell individual wild animals apart in photographs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
register(
    app,
    setup_commands.demo,
    study_commands.add,
    study_commands.open,
    study_commands.correct,
    study_commands.describe,
    study_commands.restore,
    study_commands.history,
    study_commands.undo,
    team_commands.share,
    team_commands.agreement,
    photo_commands.detect,
    match_commands.match,
    identify_commands.identify,
    catalogue_commands.enrol,
    catalogue_commands.check,
    catalogue_commands.export,
    estimate_commands.estimate,
    estimate_commands.report,
    identify_commands.tune,
    identify_commands.ensemble,
    match_commands.sweep,
    match_commands.evaluate,
    finetune_commands.mine,
    photo_commands.mask,
    photo_commands.audit,
    photo_commands.cfr,
    prepare_commands.stats,
    setup_commands.models,
    setup_commands.cache,
    setup_commands.info,
)
app.add_typer(prepare_commands.app, name="prepare")
app.add_typer(explain_commands.app, name="explain")
app.add_typer(finetune_commands.app, name="finetune")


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
    # Windows gives a pipe or a file the system's code page, which lacks most names' letters.
    is_legacy = sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if is_legacy else None, errors="backslashreplace")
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
