"""The options of every command that scores photos."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from wildmatch.errors import InputError, require_whole_number
from wildmatch.features.views import ENHANCEMENTS
from wildmatch.models.backbones import OWN_FUNCTION, Embed
from wildmatch.models.matcher import Matcher
from wildmatch.models.registry import MATCHERS
from wildmatch.models.tuned import model_folders
from wildmatch.search.presets import PRESETS
from wildmatch.search.stages.published import parse_branches

_Part = TypeVar("_Part")
_CHOICES = {
    "mask": ("auto", "centre", "none", "sam2", "sam3"),
    "device": ("auto", "cpu", "cuda"),
    "by": ("photo", "encounter"),
    "calibration": ("isotonic", "logistic"),
    "enhance": tuple(ENHANCEMENTS),
    "matcher": MATCHERS,
}


@dataclass(frozen=True, eq=False)
class Options:
    k: int | Literal["all"] = 250
    preset: str = "auto"
    backbone: str | PathLike[str] | np.ndarray | Embed = "auto"
    mask: str = "auto"
    prompt: str = "animal"
    tuned: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None
    matcher: str | Matcher | None = None
    refine: int = 5
    branches: str = "global,aliked:0.5,disk:0.5"
    calibration: str = "isotonic"
    candidates: Any = None
    rotations: bool = False
    upright: bool = False
    enhance: str | None = None
    by: str = "photo"
    top: int = 20
    leave_one_out: bool = False
    strict: bool = False
    backend: str = "auto"
    device: str = "auto"
    threads: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, allowed in {"preset": ("auto", *PRESETS), **_CHOICES}.items():
            value = getattr(self, name)
            is_own = name == "matcher" and isinstance(value, Matcher)
            if not (is_own or value in allowed or value is getattr(Options, name)):
                raise InputError(f"There is no {name} {value!r}. Use one of: {', '.join(allowed)}.")
        if self.k != "all":
            require_whole_number("k", self.k, 1, ", or all")
        require_whole_number("top", self.top, 1)
        require_whole_number("refine", self.refine, 0)
        require_whole_number("seed", self.seed, 0)
        parse_branches(self.branches)
        if self.rotations and self.upright:
            raise InputError("--rotations and --upright contradict each other. Drop one.")
        if self.preset == "global" and self.rotations:
            raise InputError("--preset global has no local features to turn. Drop --rotations.")

    @staticmethod
    def of(options: dict[str, Any], names: Sequence[str] = ()) -> "Options":
        """Only these `names` are allowed; by default, all."""
        names = names or [field.name for field in fields(Options)]
        for name in options.keys() - set(names):
            raise TypeError(f"There is no option {name!r}. The options are: {', '.join(names)}.")
        return Options(**options)

    @property
    def tuned_folders(self) -> tuple[Path, ...]:
        given = [self.tuned] if isinstance(self.tuned, str | PathLike) else self.tuned
        return tuple(folder for one in given or () for folder in model_folders(Path(one)))

    def part(self, kind: type[_Part]) -> _Part:
        """The options that this dataclass has fields for."""
        return kind(**{one.name: getattr(self, one.name) for one in fields(kind)})  # type: ignore[arg-type]

    def recorded(self, *names: str) -> dict[str, Any]:
        """As JSON can hold them: these, or all."""

        def plain(value: Any) -> Any:
            if value is None or isinstance(value, bool | str):
                return value
            if isinstance(value, Integral):
                return int(value)
            return str(value) if isinstance(value, PathLike) else type(value).__name__

        values = {field.name: plain(getattr(self, field.name)) for field in fields(self)}
        values["backbone"] = OWN_FUNCTION if callable(self.backbone) else values["backbone"]
        values["tuned"] = list(map(str, self.tuned_folders))
        return {name: values[name] for name in names or values}
