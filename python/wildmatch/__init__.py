"""Tell individual wild animals apart in photographs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wildmatch.version import __version__ as __version__

if TYPE_CHECKING:
    from wildmatch import ops as ops
    from wildmatch.detection.detect_animals import detect as detect
    from wildmatch.errors import InputError as InputError
    from wildmatch.evaluation.audit_photos import audit as audit
    from wildmatch.evaluation.counterfactuals import cfr as cfr
    from wildmatch.evaluation.masks import mask as mask
    from wildmatch.evaluation.sweeps import sweep as sweep
    from wildmatch.exports.export_table import export as export
    from wildmatch.io.encounters import group_encounters as group_encounters
    from wildmatch.io.loading import load as load
    from wildmatch.io.photos import Photos as Photos
    from wildmatch.models.matcher import Matcher as Matcher
    from wildmatch.openset.identify_photos import identify as identify
    from wildmatch.openset.identify_result import IdentifyResult as IdentifyResult
    from wildmatch.openset.paper.ensembles import ensemble as ensemble
    from wildmatch.openset.paper.tuning import tune as tune
    from wildmatch.openset.saved_runs import evaluate as evaluate
    from wildmatch.runs.match_result import MatchResult as MatchResult
    from wildmatch.search.index import Index as Index
    from wildmatch.search.index import match as match
    from wildmatch.study.checks import check as check
    from wildmatch.study.enrolment import enrol as enrol
    from wildmatch.study.study import Study as Study
    from wildmatch.training.backbone import finetune_backbone as finetune_backbone
    from wildmatch.training.choosing import finetune as finetune
    from wildmatch.training.descriptor import finetune_descriptor as finetune_descriptor
    from wildmatch.training.matcher import finetune_matcher as finetune_matcher
    from wildmatch.training.triplets import mine as mine
    from wildmatch.ui.report.writing import write_report as write_report

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "IdentifyResult": "openset.identify_result",
    "Index": "search.index",
    "InputError": "errors",
    "MatchResult": "runs.match_result",
    "Matcher": "models.matcher",
    "Photos": "io.photos",
    "Study": "study.study",
    "audit": "evaluation.audit_photos",
    "cfr": "evaluation.counterfactuals",
    "check": "study.checks",
    "detect": "detection.detect_animals",
    "export": "exports.export_table",
    "group_encounters": "io.encounters",
    "enrol": "study.enrolment",
    "ensemble": "openset.paper.ensembles",
    "evaluate": "openset.saved_runs",
    "finetune": "training.choosing",
    "finetune_backbone": "training.backbone",
    "finetune_descriptor": "training.descriptor",
    "finetune_matcher": "training.matcher",
    "identify": "openset.identify_photos",
    "load": "io.loading",
    "mask": "evaluation.masks",
    "match": "search.index",
    "mine": "training.triplets",
    "sweep": "evaluation.sweeps",
    "tune": "openset.paper.tuning",
    "write_report": "ui.report.writing",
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
