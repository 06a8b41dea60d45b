"""What the user asked for, `Options`, and what that was resolved to, `Plan`.

Each option is declared here once, with its default and its help. The flags are made from this, so
nothing slow may be imported.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from wildmatch.errors import InputError

# The groups of options. Only the first two decide how a pair of photos scores.
MODELS, SCORING, SEARCH, IDENTIFY, MACHINE = "models", "scoring", "search", "identify", "machine"
OWN = "own"  # In a stored plan, it stands for an array, a function or a matcher of the user's.
_OF_ONE_RUN = "candidates", "leave_one_out"


def option(default: Any, group: str, help: str, flag_type: Any = None) -> Any:
    about = {"group": group, "help": help, "flag_type": flag_type or type(default)}
    return field(default=default, metadata=about)


@dataclass(frozen=True, eq=False)
class Options:
    k: int | Literal["all"] = option(250, SEARCH, "Candidates to score per query, or all.", str)
    top: int = option(20, SEARCH, "Candidates per query to write to matches.csv.")
    by: str = option("photo", SEARCH, "photo, or encounter for one answer per query encounter.")
    candidates: Any = option(
        None, SEARCH, "Your own pairs, in the columns `query` and `candidate`.", Path
    )
    leave_one_out: bool = option(
        False, SEARCH, "Match each photo against those of other encounters."
    )
    together: bool = option(
        False, SEARCH, "Let the queries help each other, as `identify` always does."
    )
    strict: bool = option(False, SEARCH, "Stop at a photo that cannot be read.")

    backbone: Any = option(
        "auto",
        MODELS,
        "auto, a name from `wildmatch models`, timm:NAME, a folder, a .npy of your own embeddings, "
        "or vlad (no weights).",
    )
    mask: str = option(
        "auto",
        MODELS,
        "auto: the given mask, else an estimate. centre: the given mask, else the photo's centre. "
        "none: the whole photo or box. sam2, sam3: that model's mask.",
    )
    prompt: str = option("animal", MODELS, "What sam3 is to look for.")
    enhance: str | None = option(
        None, MODELS, "A paper's filters: lynx, salamander or turtle.", str
    )
    tuned: Any = option(
        None, MODELS, "A model from `wildmatch finetune`. Give one of each kind.", list[Path]
    )
    matcher: Any = option(None, MODELS, "aliked (the default), disk or loma.", str)

    preset: str = option(
        "auto", SCORING, "auto, fast, accurate; or a paper's: global, wildmatch, wildfusion."
    )
    refine: int = option(5, SCORING, "Candidates per query that the cascade gives to the matcher.")
    rotations: bool = option(
        False, SCORING, "Score each query at every angle. By default the gallery decides."
    )
    upright: bool = option(False, SCORING, "Never turn a query.")
    calibration: str = option("isotonic", SCORING, "isotonic or logistic.")
    branches: str = option(
        "global,aliked:0.5,disk:0.5",
        SCORING,
        "What wildfusion fuses, with each matcher's least confidence.",
    )
    seed: int = option(0, SCORING, "Seeds all that is random.")

    false_match_rate: float = option(
        0.05, IDENTIFY, "The share of new individuals that may get a known one's name."
    )
    max_speed: str | None = option(
        None, IDENTIFY, "How fast an animal can travel between stations, as in 15km/d.", str
    )

    backend: str = option("auto", MACHINE, "auto, cpu (C++), cuda or numba.")
    device: str = option("auto", MACHINE, "Where the networks run: auto, cpu or cuda.")
    threads: int | None = option(None, MACHINE, "By default, one per core.", int)

    def values(self, names: Collection[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def recorded(self, names: Collection[str]) -> dict[str, Any]:
        """These values, as JSON can hold them."""
        return {name: _plain(value) for name, value in self.values(names).items()}


def option_names(*groups: str) -> list[str]:
    """Of these groups, or of all."""
    return [one.name for one in fields(Options) if not groups or one.metadata["group"] in groups]


# Those of a command that describes photos and scores none, such as training.
OF_DESCRIBING = "backbone", "mask", "prompt", "enhance", "strict", "seed", *option_names(MACHINE)


@dataclass(frozen=True, eq=False)
class Plan(Options):
    """Options in which `choose_plan` has decided every `auto`. Runs and indexes store theirs.

    `mask` is still "auto" where the foreground is estimated.
    """

    stages: tuple[str, ...] = ()  # Those of the preset's later stages that may run.
    is_automatic: bool = False  # The preset was not asked for by name.
    for_gpu: bool = False
    contender: str | None = None  # A slower backbone, to be used if the gallery shows a gain.

    # What one gallery showed. An `Index` takes these over only if it has the key `fitted_on`, and
    # otherwise fits its own.
    turning: Literal["always", "if unclear"] | None = None
    fit: Mapping[str, Any] | None = None  # The stages' weights, the part and the calibration.
    fitted_on: str = ""

    @property
    def needs_gain(self) -> bool:
        """Whether the later stages must improve on the first. On a GPU they need only not lose."""
        return self.is_automatic and not self.for_gpu

    def to_json(self) -> dict[str, Any]:
        left_out = *option_names(MACHINE), *_OF_ONE_RUN
        return self.recorded([one.name for one in fields(self) if one.name not in left_out])

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "Plan":
        return replace(Plan(**stored), stages=tuple(stored["stages"]))

    def asked(self) -> dict[str, Any]:
        """The options from which this machine would choose the same plan."""
        undecided = {"preset": self.is_automatic, "backbone": self.contender}
        autos = {name: "auto" for name, is_undecided in undecided.items() if is_undecided}
        return self.values(option_names()) | autos

    def changed(self, changes: Mapping[str, Any]) -> Options:
        """It is still a plan, unless the changes call for another."""
        asked = self.asked()
        own = {name for name, value in asked.items() if isinstance(value, str) and value == OWN}
        for name in own - changes.keys():
            raise InputError(f"The plan was made with a {name} of your own. Give it as `{name}`.")
        deciding = changes.keys() & set(option_names(MODELS, SCORING)) - own
        if all(_plain(changes[name]) == _plain(asked[name]) != OWN for name in deciding):
            return replace(self, **{name: changes[name] for name in changes.keys() - deciding})
        return Options(**asked | dict(changes))


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, bool | float | str | dict):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, PathLike):
        return str(value)
    is_names = isinstance(value, list | tuple) and all(isinstance(v, str | PathLike) for v in value)
    return list(map(str, value)) if is_names else OWN
