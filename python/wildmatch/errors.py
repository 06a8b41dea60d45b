from importlib.util import find_spec
from numbers import Integral
from typing import Any

from wildmatch.shell import command_for_extra


class InputError(ValueError):
    """Something that the user can put right. The message names the file, cause and cure."""


def require_whole_number(name: str, value: Any, least: int, alternative: str = "") -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least}{alternative}, not {value!r}.")


def require_extra(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"{purpose} needs an extra. Run: {command_for_extra(extra)}")
