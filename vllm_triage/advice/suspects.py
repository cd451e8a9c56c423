"""The features that may be to blame for an error, the likeliest first."""

import re
from collections.abc import Iterator

from vllm_triage.library.features import Feature, Sighting, features
from vllm_triage.library.matcher import Subject
from vllm_triage.library.situation import Situation

# A feature is no cure for a fault of the machine, the network or the command line.
_BLAMELESS = ("model-access", "driver", "host-resources")
# Faults that show far from their cause: the device reports late, and state goes wrong early.
_SHOW_LATE = ("kernel-fault", "internal", "compilation")
_BEFORE_THE_MODEL_RUNS = ("import", "config", "engine", "device", "weights")
_WARNS = re.compile(
    r"(?i)experimental|not (?:been |well |fully )*tested|unstable|may (?:crash|hang)"
)
_IMPORTS_VLLM = r"vllm/\S+ in <module>: (?:import|from) "
_WARNINGS_READ = 200


def at_work(subject: Subject, situation: Situation, *, only_optional: bool) -> Iterator[Feature]:
    """What the message names, then what the user turned on, then what is innermost."""
    if subject.features is None or _is_blameless(subject, situation):
        return
    rows = [f for f in _avoidable(situation) if _is_optional(f) or not only_optional]
    if subject.phase == "import" and re.search(_IMPORTS_VLLM, subject.frames):
        # What every start imports stays, whichever of vLLM's defaults is turned off.
        rows = [f for f in rows if f.by_default is None]
    found = filter(None, map(subject.features.sighting, rows))
    sightings = [seen for seen in found if seen.is_named or not seen.feature.is_wanted]

    def likelihood(seen: Sighting) -> tuple[bool, bool, int]:
        is_chosen = _is_optional(seen.feature) or seen.feature.is_asked_for(situation)
        if seen.is_named and situation.get("is_refusal"):
            # Of two that do not go together, one that is on by default only buys speed.
            return False, seen.feature.by_default is None, seen.depth or 0
        return not seen.is_named, not is_chosen, seen.depth or 0

    yield from (seen.feature for seen in sorted(sightings, key=likelihood))


def from_afar(subject: Subject, situation: Situation) -> Iterator[Feature]:
    """What vLLM warned of earlier, then what the user turned on."""
    if situation.get("category") not in _SHOW_LATE or not _model_may_have_run(subject):
        return
    warnings = [line.text for line in subject.earlier() if line.level == "WARNING"]
    warned = " ".join(text[:300] for text in warnings[:_WARNINGS_READ] if _WARNS.search(text))
    if warned:
        yield from (f for f in _avoidable(situation) if f.is_named_in(warned))
    yield from (
        f for f in features().values() if f.remedies and f.suspect and f.is_asked_for(situation)
    )


def wanted(subject: Subject, situation: Situation) -> Iterator[Feature]:
    """What is at work, but is the point of the launch."""
    if subject.features is not None and not _is_blameless(subject, situation):
        rows = (f for f in features().values() if f.is_wanted and f.name in subject.features)
        yield from (f for f in rows if f.remedies and f.may_be_on(situation))


def _model_may_have_run(subject: Subject) -> bool:
    """A paste of a launch and its error has passed no phase, so the error's kind must tell."""
    if subject.phase in ("import", "config") and " in <module>" not in subject.frames:
        return subject.kind is not None and subject.kind.name == "device-error"
    return subject.phase not in _BEFORE_THE_MODEL_RUNS


def _avoidable(situation: Situation) -> list[Feature]:
    return [f for f in features().values() if f.remedies and f.may_be_on(situation)]


def _is_optional(feature: Feature) -> bool:
    return bool(feature.on) and feature.by_default is None


def _is_blameless(subject: Subject, situation: Situation) -> bool:
    category = situation.get("category")
    # A start that was interrupted had often hung in what its frames show.
    is_stop = category == "interrupted" and subject.phase == "serving"
    return is_stop or category in _BLAMELESS or subject.owner in ("installer", "container")
