"""Options that several commands share. Nothing slow may be imported at the top of a CLI module."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from typer import Argument, Option

from wildmatch.errors import InputError
from wildmatch.messages import log

if TYPE_CHECKING:
    from wildmatch.io.photos import Photos

_Command = TypeVar("_Command", bound=Callable[..., None])
Flag = tuple[Any, Any]  # Its annotation, and its default.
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
K = Annotated[str, Option("--k", help="Candidates to score per query, or all.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def _table(*flags: str, help: str, metavar: str | None = None) -> Any:
    return Option(*flags, help=help, metavar=metavar, rich_help_panel="Reading DATA")


@dataclass
class Reading:
    root: Annotated[Path | None, _table(help="The folder that the paths start from.")] = None
    column: Annotated[
        list[str] | None, _table(help="Which column holds what.", metavar="identity=NAME")
    ] = None
    split_column: Annotated[str | None, _table(help="The split to use, or none.")] = None
    where: Annotated[
        list[str] | None, _table(help="Keep only these rows.", metavar="COLUMN=VALUE")
    ] = None
    unlabelled: Annotated[
        list[str] | None, _table(help="A name that stands for no individual.", metavar="NAME")
    ] = None
    day_first: Annotated[
        bool | None, _table("--day-first/--month-first", help="How to read 01/02/2014.")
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
        )


@dataclass
class Input(Reading):
    data: Data = None

    def photos(self) -> "Photos":
        return self.load(self.data)


@dataclass
class Inputs(Input):
    query: Query = None

    def both(self) -> tuple["Photos", "Photos | None"]:
        """The options that pick DATA's columns and rows need not fit a second table."""
        if (query := self.query) is None:
            return self.photos(), None
        root = self.root if query.suffix.lower() in (".csv", ".tsv", ".xlsx") else None
        plain = Reading(root, unlabelled=self.unlabelled, day_first=self.day_first)
        return self.photos(), plain.load(query)


@dataclass
class Output:
    out: RunFolder = None
    force: Force = False

    @contextmanager
    def folder(self, command: str, *inputs: Any, **kind: Any) -> Iterator[Path]:
        """Held for the whole command. With `inputs`, it is checked against them first."""
        from wildmatch.runs.folders import check_run_folder, run_folder
        from wildmatch.runs.ledger import files_of

        with run_folder(self.out, command) as folder:
            if inputs:
                check_run_folder(folder, self.force, files_of(command, **kind), inputs)
            yield folder


def flag(kind: Any, default: Any, help: str, *names: str, panel: str | None = None) -> Flag:
    return Annotated[kind, Option(*names, help=help, rich_help_panel=panel)], default


def switch(name: str, help: str, panel: str | None = None) -> Flag:
    return flag(bool, False, help, name, panel=panel)


_model, _stage = partial(flag, panel="Models and hardware"), partial(flag, panel="Scoring")
COMPUTING = {
    "backbone": _model(
        str,
        "auto",
        "auto, a name from `wildmatch models`, timm:NAME, a folder, a .npy of your own embeddings, "
        "or vlad (no weights).",
    ),
    "mask": _model(
        str,
        "auto",
        "auto: the given mask, else an estimate. centre: the given mask, else the photo's centre. "
        "none: the whole photo or box. sam2, sam3: that model's mask.",
    ),
    "prompt": _model(str, "animal", "What sam3 is to look for."),
    "enhance": _model(str | None, None, "A paper's filters: lynx, salamander or turtle."),
    "strict": switch("--strict", "Stop at a photo that cannot be read.", "Reading DATA"),
    "backend": _model(str, "auto", "auto, cpu (C++), cuda or numba."),
    "device": _model(str, "auto", "Where the networks run: auto, cpu or cuda."),
    "threads": _model(int | None, None, "By default, one per core."),
    "seed": _model(int, 0, "Seeds all that is random."),
}
SCORING = COMPUTING | {
    "k": (K, "250"),
    "preset": flag(
        str, "auto", "auto, fast, accurate; or a paper's: global, wildmatch, wildfusion."
    ),
    "tuned": _stage(
        list[Path] | None, None, "A model from `wildmatch finetune`. Give one of each kind."
    ),
    "matcher": _stage(str | None, None, "aliked (the default), disk or loma."),
    "refine": _stage(int, 5, "Candidates per query that the cascade gives to the matcher."),
    "rotations": switch(
        "--rotations", "Score each query at every angle. By default the gallery decides.", "Scoring"
    ),
    "upright": switch("--upright", "Never turn a query.", "Scoring"),
    "calibration": _stage(str, "isotonic", "isotonic or logistic."),
    "branches": _stage(
        str,
        "global,aliked:0.5,disk:0.5",
        "What wildfusion fuses, with each matcher's least confidence.",
    ),
}
_SHARED = SCORING | {
    "by": flag(str, "photo", "photo, or encounter for one answer per query encounter."),
    "candidates": flag(
        Path | None, None, "Your own pairs, in the columns `query` and `candidate`."
    ),
    "top": flag(int, 20, "Candidates per query to write to matches.csv."),
    "leave_one_out": switch(
        "--leave-one-out", "Match each photo against those of other encounters."
    ),
    "scheduler": flag(
        str | None, None, "Spread the work over Dask's workers: an address, or local."
    ),
    "force": (Force, False),
}


def passing_on(*shared: str, **own: Flag) -> Callable[[_Command], _Command]:
    """Give a command flags that it only hands to the API. It gets them as its `**keywords`."""

    def decorate(command: Any) -> Any:
        command.flags = {name: _SHARED[name] for name in shared} | own
        return command

    return decorate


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


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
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
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)
        for name, (kind, default) in flags.items()
    ]
    parameters += [parameter for group in members.values() for parameter in group.values()]

    @wraps(command)
    def wrapper(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in members[name]})
        if flags.get("k", [None])[0] is K:
            values["k"] = parse_k(values["k"])
        command(**values)

    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    wrapper.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    return wrapper
