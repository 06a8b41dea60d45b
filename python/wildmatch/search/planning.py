"""From the options that a user gives to a `Plan`. This is the only place that decides `auto`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

from wildmatch.cache import Cache
from wildmatch.errors import InputError, require_whole_number
from wildmatch.features.store import FeatureStore
from wildmatch.features.views import ENHANCEMENTS
from wildmatch.models.devices import has_gpu
from wildmatch.models.matcher import Matcher
from wildmatch.models.registry import MATCHERS
from wildmatch.models.resolving import choose_models
from wildmatch.ops.backends import choose_backend
from wildmatch.options import IDENTIFY, OWN, Options, Plan, option_names
from wildmatch.search.presets import PRESETS, scores_keypoints
from wildmatch.search.stages.glue import Glue
from wildmatch.search.stages.papers import parse_branches

OF_MATCH = [name for name in option_names() if name not in option_names(IDENTIFY)]
_CHOICES = {
    "mask": ("auto", "centre", "none", "sam2", "sam3"),
    "device": ("auto", "cpu", "cuda"),
    "by": ("photo", "encounter"),
    "calibration": ("isotonic", "logistic"),
    "enhance": tuple(ENHANCEMENTS),
    "matcher": MATCHERS,
}


def read_options(given: Mapping[str, Any], allowed: Collection[str] = OF_MATCH) -> Options:
    """A function's keywords, checked. One may be `plan`, which the others then change."""
    plan, changes = given.get("plan"), {name: given[name] for name in given if name != "plan"}
    for name in changes.keys() - set(allowed):
        raise TypeError(f"There is no option {name!r}. The options are: {', '.join(allowed)}.")
    if isinstance(plan, Mapping):
        plan = Plan.from_json(plan)
    return _checked(plan.changed(changes) if plan else Options(**changes))


def choose_plan(options: Options) -> Plan:
    """What this machine can do best of what was asked for. A plan stays as it is."""
    if isinstance(_checked(options), Plan):
        return options  # type: ignore[return-value]
    plan = Plan(**options.values(option_names()), for_gpu=has_gpu(options.device))
    return with_stages(choose_models(plan, open_store(plan).cache, scores_keypoints(plan.preset)))


def with_stages(plan: Plan) -> Plan:
    if plan.preset == "auto" and (isinstance(plan.matcher, Matcher) or plan.matcher == OWN):
        plan = replace(plan, preset="wildmatch")
    elif plan.preset == "auto":
        plan = replace(plan, preset="accurate", is_automatic=True)
    later = PRESETS[plan.preset][1:]
    if plan.needs_gain and not plan.matcher:  # Weighing it would take longer than all of `fast`.
        later = tuple(stage for stage in later if not isinstance(stage, Glue))
    return replace(plan, stages=tuple(stage.name for stage in later))


def open_store(options: Options, saved: Path | None = None) -> FeatureStore:
    """`saved` is a further folder of cached results, as a saved index holds."""
    cache = Cache.on_disk(choose_backend(options.backend, options.threads), saved)
    return FeatureStore(cache, cache, options.strict)


def _checked(options: Options) -> Options:
    for name, allowed in {"preset": ("auto", *PRESETS), **_CHOICES}.items():
        value = getattr(options, name)
        is_own = name == "matcher" and isinstance(value, Matcher)
        if not (is_own or value in allowed or value is getattr(Options, name)):
            raise InputError(f"There is no {name} {value!r}. Use one of: {', '.join(allowed)}.")
    if options.k != "all":
        require_whole_number("k", options.k, 1, ", or all")
    require_whole_number("top", options.top, 1)
    require_whole_number("refine", options.refine, 0)
    require_whole_number("seed", options.seed, 0)
    if not isinstance(rate := options.false_match_rate, Real) or not 0 < rate < 1:
        raise InputError(f"--false-match-rate must lie between 0 and 1, not {rate!r}.")
    parse_branches(options.branches)
    if options.rotations and options.upright:
        raise InputError("--rotations and --upright contradict each other. Drop one.")
    if options.together and options.candidates is not None:
        raise InputError("--together may go beyond the pairs of --candidates. Drop one.")
    if options.preset == "global" and options.rotations:
        raise InputError("--preset global has no local features to turn. Drop --rotations.")
    return options
