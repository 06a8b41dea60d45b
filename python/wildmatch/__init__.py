"""Tell individual wild animals apart in photographs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wildmatch.version import __version__ as __version__

if TYPE_CHECKING:
    from wildmatch import ops as ops
    from wildmatch.catalogue.checking import check as check
    from wildmatch.catalogue.encounters import group_encounters as group_encounters
    from wildmatch.catalogue.exporting import export as export
    from wildmatch.data.loading import load as load
    from wildmatch.data.photos import Photos as Photos
    from wildmatch.detection.detecting import detect as detect
    from wildmatch.diagnostics.auditing import audit as audit
    from wildmatch.diagnostics.counterfactuals import cfr as cfr
    from wildmatch.diagnostics.masking import mask as mask
    from wildmatch.diagnostics.sweeping import sweep as sweep
    from wildmatch.errors import InputError as InputError
    from wildmatch.models.matcher import Matcher as Matcher
    from wildmatch.openset.ensembles import ensemble as ensemble
    from wildmatch.openset.evaluation import evaluate as evaluate
    from wildmatch.openset.identification import identify as identify
    from wildmatch.openset.result import IdentifyResult as IdentifyResult
    from wildmatch.openset.tuning import tune as tune
    from wildmatch.report.writing import write_report as write_report
    from wildmatch.runs.result import MatchResult as MatchResult
    from wildmatch.search.index import Index as Index
    from wildmatch.search.index import match as match
    from wildmatch.study.enrolment import enrol as enrol
    from wildmatch.study.study import Study as Study
    from wildmatch.training.backbone import finetune_backbone as finetune_backbone
    from wildmatch.training.choosing import finetune as finetune
    from wildmatch.training.descriptor import finetune_descriptor as finetune_descriptor
    from wildmatch.training.matcher import finetune_matcher as finetune_matcher
    from wildmatch.training.triplets import mine as mine

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "IdentifyResult": "openset.result",
    "Index": "search.index",
    "InputError": "errors",
    "MatchResult": "runs.result",
    "Matcher": "models.matcher",
    "Photos": "data.photos",
    "Study": "study.study",
    "audit": "diagnostics.auditing",
    "cfr": "diagnostics.counterfactuals",
    "check": "catalogue.checking",
    "detect": "detection.detecting",
    "export": "catalogue.exporting",
    "group_encounters": "catalogue.encounters",
    "enrol": "study.enrolment",
    "ensemble": "openset.ensembles",
    "evaluate": "openset.evaluation",
    "finetune": "training.choosing",
    "finetune_backbone": "training.backbone",
    "finetune_descriptor": "training.descriptor",
    "finetune_matcher": "training.matcher",
    "identify": "openset.identification",
    "load": "data.loading",
    "mask": "diagnostics.masking",
    "match": "search.index",
    "mine": "training.triplets",
    "sweep": "diagnostics.sweeping",
    "tune": "openset.tuning",
    "write_report": "report.writing",
}
__all__ = sorted([*_HOMES, "ops"])


def __getattr__(name: str) -> Any:
    if name == "ops":
        return import_module("wildmatch.ops")
    if name in _HOMES:
        return getattr(import_module(f"wildmatch.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'wildmatch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
