"""Options that several commands share. Nothing slow may be imported at the top of a CLI module."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypeVar, get_args

from typer import Argument, Option, Typer
from typer.core import TyperCommand

import wildmatch
from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.options import MACHINE, MODELS, SCORING, Options, option_names

if TYPE_CHECKING:
    from wildmatch.io.photos import Photos

_Command = TypeVar("_Command", bound=Callable[..., None])
Data = Annotated[
    Path | None,
    Argument(help="A table or a folder. By default ./split.csv if it exists, else this folder."),
]
SourceData = Annotated[Path | None, Argument(help="A table or a folder. By default this folder.")]
Query = Annotated[
    Path | None, Option(help="A table or folder of new photos. All of DATA is then the gallery.")
]
RunFolder = Annotated[Path | None, Option(help="The run's folder. By default a new one in ./runs.")]
Force = Annotated[bool, Option("--force", help="Replace what is at --out.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

OF_SCORING = "k", "strict", *option_names(SCORING, MODELS, MACHINE)
_PANELS = {MODELS: "Models and hardware", MACHINE: "Models and hardware", SCORING: "Scoring"}
_OF_THE_API = object()


def _table(*flags: str, help: str, metavar: str | None = None) -> Any:
    return Option(*flags, help=help, metavar=metavar, rich_help_panel="Reading DATA")


@dataclass
class Reading:
    root: Annotated[Path | None, _table(help="The folder that the paths start from.")] = None
    column: Annotated[
        list[str] | None, _table(help="Which column holds what.", metavar="identity=NAME")
    ] = None
    ignore: Annotated[
        list[str] | None, _table(help="A column or sheet to leave out.", metavar="NAME")
    ] = None
    layout: Annotated[
        str | None, _table(help="What each level of folders names.", metavar="station/individual")
    ] = None
    split_column: Annotated[str | None, _table(help="The split to use, or none.")] = None
    where: Annotated[
        list[str] | None, _table(help="Keep only these rows.", metavar="COLUMN=VALUE")
    ] = None
    unlabelled: Annotated[
        list[str] | None, _table(help="A name that stands for no individual.", metavar="NAME")
    ] = None
    keep_name: Annotated[
        list[str] | None, _table(help="An individual's name that looks like none.", metavar="NAME")
    ] = None
    day_first: Annotated[
        bool | None, _table("--day-first/--month-first", help="How to read 01/02/2014.")
    ] = None
    year_first: Annotated[bool, _table("--year-first", help="Read 21-04-01 as in 2021.")] = False
    time_zone: Annotated[
        str | None, _table(help="The study's, for times in UTC.", metavar="Africa/Nairobi")
    ] = None

    def load(self, data: Path | None, use_split_file: bool = True, clips: bool = False) -> "Photos":
        from wildmatch.io.loading import load

        if data is None:
            data = Path("split.csv" if use_split_file and Path("split.csv").exists() else ".")
            log.info(f"Reading {'./split.csv' if data.name else 'the current folder'}.")
        return load(
            data,
            root=self.root,
            columns=dict(_assignments("--column", self.column)),
            split_column=self.split_column,
            where=values_by_name("--where", self.where),
            unlabelled=self.unlabelled or (),
            day_first=self.day_first,
            clips=clips,
            ignore=self.ignore or (),
            keep_names=self.keep_name or (),
            layout=self.layout,
            year_first=self.year_first,
            time_zone=self.time_zone,
        )


@dataclass
class Input(Reading):
    data: Data = None

    def photos(self) -> "Photos":
        photos = self.load(self.data)
        photos.account.warn("name")
        return photos


@dataclass
class Inputs(Input):
    query: Query = None

    def both(self) -> tuple["Photos", "Photos | None"]:
        """The options that pick DATA's columns and rows need not fit a second table."""
        if (query := self.query) is None:
            return self.photos(), None
        root = self.root if query.suffix.lower() in (".csv", ".tsv", ".xlsx") else None
        shared = "unlabelled", "keep_name", "day_first", "year_first", "time_zone"
        plain = Reading(root, **{name: getattr(self, name) for name in shared})
        return self.photos(), plain.load(query)


@dataclass
class Output:
    out: RunFolder = None
    force: Force = False

    @contextmanager
    def folder(self, command: str, *inputs: Any, **kind: Any) -> Iterator[Path]:
        """Held for the whole command. With `inputs`, it is checked against them first."""
        from wildmatch.runs.folders import check_run_folder, files_of, run_folder

        with run_folder(self.out, command) as folder:
            if inputs:
                check_run_folder(folder, self.force, files_of(command, **kind), inputs)
            yield folder


class Flag(NamedTuple):
    annotation: Any
    default: Any


def flag(kind: Any, help: str, *names: str) -> Flag:
    """One that may be None is so by default. Any other takes the API function's own default."""
    is_optional = type(None) in get_args(kind)
    return Flag(Annotated[kind, Option(*names, help=help)], None if is_optional else _OF_THE_API)


def option_flag(name: str) -> Flag:
    """The flag of one of the `Options`."""
    declared = next(one for one in fields(Options) if one.name == name)
    kind, help, group = (declared.metadata[key] for key in ("flag_type", "help", "group"))
    option = Option(f"--{name.replace('_', '-')}", help=help, rich_help_panel=_PANELS.get(group))
    return Flag(Annotated[kind | None, option], declared.default)


_OTHER_FLAGS = {
    "force": Flag(Force, False),
    "station_columns": Flag(
        Annotated[
            list[str] | None,
            Option("--station-column", help="What a column of --stations is.", metavar="end=NAME"),
        ],
        None,
    ),
    "scheduler": flag(str | None, "Spread the work over Dask's workers: an address, or local."),
}


def passing_on(api: str, *shared: str, **own: Flag) -> Callable[[_Command], _Command]:
    """Give a command flags that it only hands to this function of `wildmatch`, as `**keywords`."""

    def decorate(command: Any) -> Any:
        command.api = api
        command.flags = {name: _OTHER_FLAGS.get(name) or option_flag(name) for name in shared} | own
        return command

    return decorate


def register(app: Typer, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(cls=_WithDefaultsOfTheApi)(_with_all_flags(command))


class _WithDefaultsOfTheApi(TyperCommand):
    """They are looked up only once a command is chosen, since importing the API takes a second."""

    def make_context(self, *arguments: Any, **settings: Any) -> Any:
        command: Any = self.callback
        flags = getattr(command, "flags", {})
        if names := [name for name, one in flags.items() if one.default is _OF_THE_API]:
            declared = inspect.signature(attrgetter(command.api)(wildmatch)).parameters
            settings["default_map"] = {name: declared[name].default for name in names}
        return super().make_context(*arguments, **settings)


def _assignments(flag: str, given: list[str] | None) -> list[tuple[str, str]]:
    pairs = [text.partition("=") for text in given or []]
    for name, equals, _ in pairs:
        if not equals:
            raise InputError(f"{flag} takes NAME=VALUE, not {name!r}.")
    return [(name.strip(), value.strip()) for name, _, value in pairs]


def values_by_name(flag: str, given: list[str] | None) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, value in _assignments(flag, given):
        values.setdefault(name, []).append(value)
    return values


def parse_k(text: str) -> int | Literal["all"]:
    if text.strip() == "all":
        return "all"
    if not text.strip().isdecimal():
        raise InputError(f"--k takes a whole number or all, not {text!r}.")
    return int(text)


def _with_all_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter, and hand the command the dataclass."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in own.items()
        if is_dataclass(parameter.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flags = getattr(command, "flags", {})
    parameters = [
        one for name, one in own.items() if name not in groups and one.kind != one.VAR_KEYWORD
    ]
    parameters += [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            annotation=annotation,
            default=None if default is _OF_THE_API else default,
        )
        for name, (annotation, default) in flags.items()
    ]
    parameters += [parameter for group in members.values() for parameter in group.values()]

    @wraps(command)
    def wrapper(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in members[name]})
        if isinstance(values.get("k"), str):
            values["k"] = parse_k(values["k"])
        command(**values)

    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    wrapper.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    return wrapper
