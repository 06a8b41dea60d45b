"""The options of every command that scores photos."""

from dataclasses import dataclass, fields
from numbers import Integral
from os import PathLike
from typing import Any, Literal

from wildmatch.errors import InputError

PRESETS = ("auto", "fast", "global")
BACKBONES = ("auto", "dinov2-small", "vlad")
MASKS = ("auto", "centre", "none")
DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class Settings:
    k: int | Literal["all"] = 250
    preset: str = "auto"
    backbone: str = "auto"
    mask: str = "auto"
    tuned: str | PathLike[str] | None = None
    top: int = 20
    leave_one_out: bool = False
    strict: bool = False
    backend: str = "auto"
    device: str = "auto"
    threads: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        choices = {"preset": PRESETS, "backbone": BACKBONES, "mask": MASKS, "device": DEVICES}
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise InputError(
                    f"There is no {name} {getattr(self, name)!r}. Use one of: {', '.join(allowed)}."
                )
        if self.k != "all":
            require_whole_number("k", self.k, 1, ", or all")
        require_whole_number("top", self.top, 1)
        require_whole_number("seed", self.seed, 0)

    @staticmethod
    def of(options: dict[str, Any]) -> "Settings":
        names = [field.name for field in fields(Settings)]
        for name in options.keys() - set(names):
            raise TypeError(f"There is no option {name!r}. The options are: {', '.join(names)}.")
        return Settings(**options)


def require_whole_number(name: str, value: Any, least: int, alternative: str = "") -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least}{alternative}, not {value!r}.")
