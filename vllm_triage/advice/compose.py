"""Put advice together from the signature, the message, the features, the kind and the site."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from vllm_triage.advice import suspects
from vllm_triage.advice.fixes import (
    Offer,
    build_fixes,
    compute,
    named_fixes,
    values_in,
    without_repeats,
)
from vllm_triage.advice.tried import with_trials
from vllm_triage.facts import Value
from vllm_triage.launch.options import without_input
from vllm_triage.library import bugs, tables
from vllm_triage.library.features import Feature
from vllm_triage.library.matcher import Subject
from vllm_triage.library.mentions import settings_in
from vllm_triage.library.schema import Signature
from vllm_triage.library.situation import Situation
from vllm_triage.library.templates import fill_sentences
from vllm_triage.model import Category, Fix

# What the conditions of a cause's fixes may test, beside the facts.
OF_THE_RECORD = (
    "category",
    "kind",
    "is_refusal",
    "about_data_type",
    "was_refused",
    "message",
    "stack",
)
_REFUSAL = (
    r"(?i)not (?:yet |currently |be )?(?:support|implement|compatible)|unsupported|mutually excl"
)
_DATA_TYPE = (
    r"(?i)(?<!torch\.)dtype(?! ?=)|scalar type|data type|(?:input|weight|bias) type"
    r"|not implemented for '"
    r"|(?:un|only )support[^.]{0,40}\b(?:b?float(?:16|32)|[bf][fp](?:16|32)|half)\b"
)
_OF_THE_CACHE = r"(?i)kv.?cache|cache.dtype|kv_data|float8|fp8"
_MESSAGE_CHARS = 2_000
_STACK_FRAMES = 8
# An upgrade with no reason of its own.
_LAST_RESORT = "upgrade.maybe"
_BLIND = (_LAST_RESORT, "upgrade.for-faults", "upgrade.go-back")
_CHECKPOINT = "model.other-checkpoint"
_REPORT = "evidence.report"
_MOST_BY_FEATURES = 2
# The weaker advice of the tables only fills a report up to these.
_FULL = {"fix": 3, "step": 1}


class Advice(NamedTuple):
    explanation: str
    fixes: list[Fix]
    no_use: list[str]


def advise(signature: Signature, situation: Situation, subject: Subject | None = None) -> Advice:
    """With a `subject`, the tables add to what the signature says."""
    for name in signature.compute:
        situation = situation.with_values(values_in(compute(name, situation) or {}))
    history = [bugs.history(signature.bug)] if signature.bug else []
    explanation = " ".join([*fill_sentences(signature.explanation, situation), *history])
    no_use = fill_sentences(signature.no_use, situation)
    recorded = _with_record(situation, subject, signature.category or "internal")
    rules = sorted(signature.fixes, key=lambda rule: rule.use == _LAST_RESORT)
    # A signature's own groups may have any name.
    own = build_fixes(
        rules, recorded.with_values(situation.values), checks_text=signature.is_built_in
    )
    own = with_trials(own, signature, situation)
    if subject and signature.category:
        composer = _Composer(subject, recorded, no_use)
        own = composer.after(own) if signature.tier == "specific" else composer.around(own)
    return Advice(explanation, _steps_last(own, situation), no_use)


def advise_unknown(subject: Subject, category: Category, situation: Situation) -> list[Fix]:
    composer = _Composer(subject, _with_record(situation, subject, category), ())
    last = composer.named([_LAST_RESORT, _REPORT])
    return _steps_last(composer.around(last, tables.general_remedies()), situation)


def advise_own_code(situation: Situation) -> list[Fix]:
    return _steps_last(named_fixes(["general.own-code"], situation), situation)


def _with_record(situation: Situation, subject: Subject | None, category: Category) -> Situation:
    if subject is None:
        return situation.with_values({"category": category})
    message = without_input(subject.text[:_MESSAGE_CHARS])
    values: dict[str, Value] = {
        "category": category,
        "kind": subject.kind.name if subject.kind else "unknown",
        "is_refusal": re.search(_REFUSAL, message) is not None,
        "about_data_type": bool(
            re.search(_DATA_TYPE, message) and not re.search(_OF_THE_CACHE, message)
        ),
        "message": message,
        "stack": "\n".join(subject.frames.splitlines()[-_STACK_FRAMES:]),
    }
    return replace(situation.with_values(values), message=subject.text, frames=subject.frames)


class _Composer(NamedTuple):
    subject: Subject
    situation: Situation
    no_use: Sequence[str]

    def after(self, own: Sequence[Offer]) -> list[Offer]:
        """A specific signature leads. One that knows a cure has weighed vLLM's defaults already."""
        knows_cure = any(fix.basis != "guess" and fix.kind == "fix" for fix in own)
        near = list(suspects.at_work(self.subject, self.situation, only_optional=knows_cure))
        place = len(own)
        if near and self.situation.get("is_refusal") and near[0].is_named_in(self.subject.text):
            # Doing without what the message refuses costs less than another checkpoint.
            place = next((n for n, fix in enumerate(own) if fix.remedy == _CHECKPOINT), place)
        if knows_cure:
            settled = {name for fix in own for name in (*fix.set, *fix.unset)}
            ways = self._without(near) or self._blamed(own)
            ways = [way for way in ways if settled.isdisjoint([*way.set, *way.unset])]
            return self._filled([*own[:place], *ways[:1], *own[place:]], [])
        # What this launch or this message shows is likelier than that another release helps.
        blind = next((n for n, fix in enumerate(own[:place]) if fix.is_upgrade), place)
        blamed, ways = self._suspected(near, own)
        particular = [*self.named(tables.clue_remedies()), *ways, *blamed]
        return self._filled(
            [*own[:blind], *particular[:1], *own[blind:], *particular], self._further()
        )

    def around(self, own: Sequence[Offer], general: Iterable[str] = ()) -> list[Offer]:
        """A family's guesses know less than the message and the frames, so they come after."""
        guesses = (n for n, fix in enumerate(own) if fix.basis == "guess" and fix.kind == "fix")
        sure = next(guesses, len(own))
        said = self.named(tables.said_remedies())
        at_work = suspects.at_work(self.subject, self.situation, only_optional=False)
        blamed, near = self._suspected(at_work, [*said, *own])
        asked = [name for fix in said for name in fix.set]

        def others(fixes: Iterable[Offer]) -> list[Offer]:
            return [fix for fix in fixes if not any(name in fix.text for name in asked)]

        clues = self.named(tables.clue_remedies())
        leading = [*said, *others([*clues, *blamed, *own[:sure], *near, *own[sure:]])]
        return _upgrade_in_sight(self._filled(leading, others(self._further(general))))

    def named(self, names: Iterable[str]) -> list[Offer]:
        fixes = named_fixes(names, self.situation)
        return [fix for fix in fixes if not self._is_ruled_out(fix)]

    def _further(self, general: Iterable[str] = ()) -> list[Offer]:
        rows = (self.subject.kind, self.subject.place)
        names = [name for row in rows if row for name in row.remedies]
        afar = self._without(suspects.from_afar(self.subject, self.situation))
        wanted = self._without(suspects.wanted(self.subject, self.situation))
        return [*wanted, *afar, *self.named([*names, *general, *tables.closing_remedies()])]

    def _filled(self, leading: Sequence[Offer], further: Sequence[Offer]) -> list[Offer]:
        fixes = without_repeats([fix for fix in leading if fix.remedy != _LAST_RESORT])
        for fix in further:
            rivals = [
                other for other in fixes if other.kind == fix.kind and other.remedy != _REPORT
            ]
            if len(rivals) < _FULL[fix.kind]:
                fixes = without_repeats([*fixes, fix])
        return without_repeats([*fixes, *(fix for fix in leading if fix.remedy == _LAST_RESORT)])

    def _suspected(
        self, near: Iterable[Feature], given: Sequence[Offer]
    ) -> tuple[list[Offer], list[Offer]]:
        """Without a blamed flag, and without what is at work or else can break it from afar."""
        ways = self._without(near)
        blamed = self._blamed([*given, *ways])
        if not (ways or blamed):
            ways = self._without(suspects.from_afar(self.subject, self.situation))[:1]
        return blamed, ways

    def _blamed(self, given: Sequence[Offer]) -> list[Offer]:
        """Nothing if another fix speaks of that flag already."""
        # An upgrade only warns of the flags that its release lacks.
        others = (fix for fix in given if not fix.is_upgrade)
        spoken = " ".join(word for fix in others for word in (fix.text, *fix.set, *fix.unset))
        blamed = self.named(tables.blamed_remedies())
        return [fix for fix in blamed if not any(name in spoken for name in settings_in(fix.text))]

    def _without(self, features: Iterable[Feature]) -> list[Offer]:
        """The mildest way to do without each of the first few."""
        fixes: list[Offer] = []
        for feature in (f for f in features if not f.is_demanded_in(self.subject.text)):
            # That a feature can be turned off is known; that this cures the error is not.
            ways = [
                way.model_copy(update={"basis": "guess"}) for way in self.named(feature.remedies)
            ]
            fixes = without_repeats([*fixes, *ways[:1]])
            if len(fixes) == _MOST_BY_FEATURES:
                break
        return fixes

    def _is_ruled_out(self, fix: Offer) -> bool:
        return any(name in text for name in (*fix.set, *fix.unset) for text in self.no_use)


def _upgrade_in_sight(offers: Sequence[Offer]) -> list[Offer]:
    """A third guess cures less often than another release does."""
    fixes = [offer for offer in offers if offer.kind == "fix"]
    place = _FULL["fix"] - 1
    upgrade = next((n for n, fix in enumerate(fixes) if fix.is_upgrade), 0)
    if upgrade > place and fixes[place].basis == "guess":
        fixes.insert(place, fixes.pop(upgrade))
    return [*fixes, *(offer for offer in offers if offer.kind == "step")]


def _steps_last(offers: Sequence[Offer], situation: Situation) -> list[Fix]:
    fixes = [offer for offer in offers if offer.kind == "fix"]
    reports = [offer for offer in offers if offer.remedy == _REPORT]
    steps = [offer for offer in offers if offer.kind == "step" and offer not in reports]
    if steps and fixes and all(fix.remedy in _BLIND for fix in fixes):
        # With the cause still to be found, a blind upgrade is one more experiment.
        fixes, steps = [], steps + named_fixes(["upgrade.trial"], situation)
    return [offer.as_fix() for offer in (*fixes, *steps, *reports)]
