"""Which releases serve a model."""

from vllm_triage.advice.calculators import Computed, calculator
from vllm_triage.advice.calculators.packages import first_accepting
from vllm_triage.knowledge.release_table import names, pairs
from vllm_triage.knowledge.releases import Release, newest, order_of, releases_with, resolve
from vllm_triage.knowledge.requirements import overlap, requirement_of
from vllm_triage.library.situation import Situation

_HISTORY = ("first_serving", "last_serving", "served_here", "never_served")


@calculator(*_HISTORY, "last_transformers", "model_plugin", needs=("name",), may_use=("last",))
def architecture_history(situation: Situation) -> Computed:
    """Of the architecture `name`, which this vLLM refused, perhaps naming its `last` release."""
    name = str(situation.get("name"))
    serving = releases_with("architectures", name)
    values = dict(_history(serving, situation.release))
    said = situation.get("last") or (None if serving else pairs("removed", names()).get(name))
    if said and not values.get("last_serving"):
        values = {"last_serving": said}
    if last := values.get("last_serving"):
        # An old release would get today's transformers, which breaks it.
        needed = requirement_of(resolve(str(last)), "transformers")
        values["last_transformers"] = str(needed) if needed else None
    return values | {"model_plugin": pairs("model_plugins", names()).get(name)}


@calculator("wrapped_architecture", needs=("name",))
def unwrapped(situation: Situation) -> Computed | None:
    """FSDP2 renames the class that it wraps, and transformers saves that name."""
    name = str(situation.get("name"))
    own = name.removeprefix("FSDP")
    is_served = own != name and releases_with("architectures", own)
    return {"wrapped_architecture": own} if is_served else None


@calculator(*_HISTORY, needs=("model_type",))
def model_type_history(situation: Situation) -> Computed:
    """Of `model_type`, where vLLM has a configuration class or a module of that name."""
    name = str(situation.get("model_type"))
    with_class = releases_with("model_types", name)
    with_module = _with_their_transformers(releases_with("model_modules", name.replace("-", "_")))
    serving = sorted({*with_class, *with_module}, key=lambda release: order_of(release.name))
    # Many modules serve several types, and one may have been renamed, so absence proves nothing.
    return _history(serving, situation.release) if newest() in serving else {}


def _with_their_transformers(serving: list[Release]) -> list[Release]:
    """vLLM added models that need transformers 5 while it still refused that version."""
    declared = requirement_of(serving[0], "transformers") if serving else None
    if declared is None or overlap(declared.declared, ">=5"):
        return serving
    first = first_accepting("transformers", ">=5") or newest()
    return [release for release in serving if release.number >= first.number]


def _history(serving: list[Release], current: Release) -> Computed:
    """`never_served` is the newest release that is known to lack it."""
    if not serving:
        return {"never_served": newest().name}
    last = None if serving[-1] == newest() else serving[-1].name
    if not current.known:
        # It may be older than the oldest release that is known here.
        first = None if serving[0].name == names()[0] else serving[0].name
        return {"last_serving": last} if last else {"first_serving": first}
    if {release.name for release in serving} >= set(current.listed) and not current.note:
        return {"served_here": True}
    if later := [release for release in serving if _is_later(release, current)]:
        return {"first_serving": later[0].name}
    return {"last_serving": last}


def _is_later(release: Release, current: Release) -> bool:
    return current.is_before(release.number) or order_of(current.name) < order_of(release.name)
