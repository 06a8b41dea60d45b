"""The settings of clustering and attachment, and the files that hold them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from wildmatch.errors import InputError, require_whole_number
from wildmatch.messages import log
from wildmatch.models.resolving import open_backbone, tuned_folders
from wildmatch.models.tuned import BACKBONE, read_models
from wildmatch.options import Options
from wildmatch.storage import read_json, write_json

ANY_SPECIES = "*"
PRESUMED = "preset", "backbone", "enhance"  # The options that thresholds are made for.
_KIND, _FORMAT = "identify settings", 1
_SHIPPED = Path(__file__).with_name("published.json")


@dataclass(frozen=True)
class Thresholds:
    k1: int = 0  # 0 for no re-ranking.
    k2: int = 1
    lam: float = 0.7
    tau: float = 0.5
    knn: int = 0  # 0 for no limit.
    k_core: int = 1
    iterations: int = 20
    r: int = 1
    attach: float = 0.5
    margin: float = 0.1
    # The paper has the ten above. These two are off at 0.
    join: float = 0
    quorum: float = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int:
                require_whole_number(field.name, value, int(field.name in ("k2", "r")))
            elif not isinstance(value, Real) or not 0 <= float(value) <= 1:
                raise InputError(f"{field.name} must be from 0 to 1, not {value!r}.")


@dataclass(frozen=True)
class SpeciesConfig:
    thresholds: Thresholds
    presumes: dict[str, Any]  # Options of `match`: the preset and backbone, and maybe `enhance`.

    def fill_in(self, settings: Options) -> Options:
        """Presumes what the user left open, unless its backbone cannot be had."""
        presumes = dict(self.presumes)
        try:
            is_tuned = BACKBONE in read_models(tuned_folders(settings.tuned))
            if isinstance(settings.backbone, str) and settings.backbone == "auto" and not is_tuned:
                if presumes["backbone"] != "vlad":
                    open_backbone(presumes["backbone"], settings.device)
            else:
                del presumes["backbone"]
        except InputError:
            del presumes["backbone"], presumes["preset"]
        left_open = (name for name in presumes if getattr(settings, name) in ("auto", None))
        return replace(settings, **{name: presumes[name] for name in left_open})

    def warn_unless_presumed(self, used: dict[str, Any]) -> None:
        if used != self.presumes:
            log.warning(
                f"The thresholds presume {_as_flags(self.presumes)}, and this run has "
                f"{_as_flags(used)}. They may not fit. Leave out --config to have thresholds "
                "chosen for these photos."
            )


@dataclass(frozen=True)
class Config:
    source: str
    species: dict[str, SpeciesConfig]

    def for_species(self, name: str) -> SpeciesConfig | None:
        """By its name, else by a key that its name contains, as `LynxID2025` does `lynx`."""
        plain = _letters(name)
        keys = [name, *(key for key in self.species if _letters(key) and _letters(key) in plain)]
        keys += [ANY_SPECIES, *(self.species if len(self.species) == 1 and not name else [])]
        return next((self.species[key] for key in keys if key in self.species), None)


def presumed_by(record: dict[str, Any]) -> dict[str, Any]:
    """The options that would repeat this run. By name, `accurate` has more stages than `auto`."""
    used = {name: record["settings"][name] for name in PRESUMED}
    is_auto = record["plan"]["is_automatic"] and used["preset"] == "accurate"
    return used | {"preset": "auto"} if is_auto else used


def _as_flags(options: dict[str, Any]) -> str:
    return " ".join(f"--{name} {value}" for name, value in options.items() if value)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def read_config(given: str | PathLike[str]) -> Config:
    """A file, or the name of settings that ship."""
    if Path(given).is_file():
        return _read(Path(given))
    published = _read(_SHIPPED).species
    if given == "animalclef2026":
        return Config(given, published)
    name = str(given).removeprefix("sea-")
    if name not in published:
        raise InputError(
            f"--config {given} is no file. Name one from `wildmatch tune`, or one of: "
            f"{', '.join(published)}, animalclef2026."
        )
    return Config(name, {ANY_SPECIES: published[name]})


def _read(path: Path) -> Config:
    content, species = read_json(path, _KIND, _FORMAT), {}
    try:
        for name, entry in content["species"].items():
            presumes = {key: str(entry[key]) for key in ("preset", "backbone")}
            presumes["enhance"] = entry.get("enhance")
            species[name] = SpeciesConfig(Thresholds(**entry["thresholds"]), presumes)
    except (KeyError, TypeError, AttributeError, InputError) as error:
        raise InputError(
            f"{path} cannot be used: {error} Under `species`, each entry needs a `preset`, a "
            f"`backbone`, and `thresholds` among {', '.join(f.name for f in fields(Thresholds))}."
        ) from None
    return Config(str(path), species)


def write_config(
    path: Path, species: Mapping[str, SpeciesConfig], reports: Mapping[str, Any]
) -> dict[str, Any]:
    entries = {
        name or ANY_SPECIES: {
            **one.presumes,
            "thresholds": asdict(one.thresholds),
            "held_out": reports[name],
        }
        for name, one in species.items()
    }
    write_json(path, content := {"kind": _KIND, "format": _FORMAT, "species": entries})
    return content
