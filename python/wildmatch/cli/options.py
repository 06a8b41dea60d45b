"""Options that several commands share. Nothing slow may be imported at the top of a CLI module."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from wildmatch.errors import InputError
from wildmatch.messages import log

if TYPE_CHECKING:
    from wildmatch.data.photos import Photos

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
LeaveOneOut = Annotated[
    bool, Option("--leave-one-out", help="Match each photo against those of other encounters.")
]
K = Annotated[str, Option("--k", help="Candidates to score per query, or all.")]
Preset = Annotated[
    str, Option(help="auto, fast, accurate; or a paper's: global, wildmatch, wildfusion.")
]
By = Annotated[str, Option(help="photo, or encounter for one answer per query encounter.")]
Candidates = Annotated[
    Path | None, Option(help="Your own pairs, in the columns `query` and `candidate`.")
]
Top = Annotated[int, Option(help="Candidates per query to write to matches.csv.")]
Scheduler = Annotated[
    str | None, Option(help="Spread the work over Dask's workers: an address, or local.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def _table(*flags: str, help: str, metavar: str | None = None) -> Any:
    return Option(*flags, help=help, metavar=metavar, rich_help_panel="Reading DATA")


def _model(*flags: str, help: str) -> Any:
    return Option(*flags, help=help, rich_help_panel="Models and hardware")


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

    def load(self, data: Path | None, use_split_file: bool = True) -> "Photos":
        from wildmatch.data.loading import load

        if data is None:
            data = Path("split.csv" if use_split_file and Path("split.csv").exists() else ".")
            log.info(f"Reading {'./split.csv' if data.name else 'the current folder'}.")
        where: dict[str, list[str]] = {}
        for name, value in _assignments("--where", self.where):
            where.setdefault(name, []).append(value)
        return load(
            data,
            root=self.root,
            columns=dict(_assignments("--column", self.column)),
            split_column=self.split_column,
            where=where,
            unlabelled=self.unlabelled or (),
            day_first=self.day_first,
        )

    def load_queries(self, query: Path | None) -> "Photos | None":
        """The options that pick DATA's columns and rows need not fit a second table."""
        if query is None:
            return None
        root = self.root if query.suffix.lower() in (".csv", ".tsv", ".xlsx") else None
        return Reading(root, unlabelled=self.unlabelled, day_first=self.day_first).load(query)


@dataclass
class Computing:
    backbone: Annotated[
        str,
        _model(
            help="auto, a name from `wildmatch models`, timm:NAME, a folder, a .npy of your "
            "own embeddings, or vlad (no weights)."
        ),
    ] = "auto"
    mask: Annotated[
        str,
        _model(
            help="auto: the given mask, else an estimate. centre: the given mask, else the "
            "photo's centre. none: the whole photo or box. sam2, sam3: that model's mask."
        ),
    ] = "auto"
    prompt: Annotated[str, _model(help="What sam3 is to look for.")] = "animal"
    enhance: Annotated[
        str | None, _model(help="A paper's filters: lynx, salamander or turtle.")
    ] = None
    strict: Annotated[bool, _table("--strict", help="Stop at a photo that cannot be read.")] = False
    backend: Annotated[str, _model(help="auto, cpu (C++), cuda or numba.")] = "auto"
    device: Annotated[str, _model(help="Where the networks run: auto, cpu or cuda.")] = "auto"
    threads: Annotated[int | None, _model(help="By default, one per core.")] = None
    seed: Annotated[int, _model(help="Seeds all that is random.")] = 0

    def keywords(self) -> dict[str, Any]:
        return asdict(self)


def _stage(*flags: str, help: str) -> Any:
    return Option(*flags, help=help, rich_help_panel="Scoring")


Tuned = Annotated[
    list[Path] | None, _stage(help="A model from `wildmatch finetune`. Give one of each kind.")
]


@dataclass
class Scoring:
    tuned: Tuned = None
    matcher: Annotated[str | None, _stage(help="aliked (the default), disk or loma.")] = None
    refine: Annotated[
        int, _stage(help="Candidates per query that the cascade gives to the matcher.")
    ] = 5
    rotations: Annotated[
        bool, _stage("--rotations", help="For animals photographed from above.")
    ] = False
    calibration: Annotated[str, _stage(help="isotonic or logistic.")] = "isotonic"
    branches: Annotated[
        str, _stage(help="What wildfusion fuses, with each matcher's least confidence.")
    ] = "global,aliked:0.5,disk:0.5"

    def keywords(self) -> dict[str, Any]:
        return asdict(self)


def _assignments(flag: str, given: list[str] | None) -> list[tuple[str, str]]:
    pairs = [text.partition("=") for text in given or []]
    for name, equals, _ in pairs:
        if not equals:
            raise InputError(f"{flag} takes NAME=VALUE, not {name!r}.")
    return [(name.strip(), value.strip()) for name, _, value in pairs]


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
    parameters = [parameter for name, parameter in own.items() if name not in groups]
    parameters += [parameter for group in members.values() for parameter in group.values()]

    @wraps(command)
    def wrapper(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in members[name]})
        command(**values)

    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    wrapper.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    return wrapper
