"""Turn rules into the fixes that apply to one run."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from vllm_triage.advice.calculators import Computed, find_calculator
from vllm_triage.advice.installs import dated
from vllm_triage.advice.settings import is_in_force
from vllm_triage.advice.upgrades import upgrade_target, upgrade_text
from vllm_triage.facts import Value
from vllm_triage.launch.options import normalized
from vllm_triage.library import remedies
from vllm_triage.library.conditions import all_hold
from vllm_triage.library.mentions import settings_in
from vllm_triage.library.schema import FixRule
from vllm_triage.library.situation import Situation
from vllm_triage.library.templates import fill
from vllm_triage.model import Fix

_PARALLEL_SIZES = ("--tensor-parallel-size", "--pipeline-parallel-size")


class Offer(Fix):
    """A fix, with what its place among the others depends on."""

    remedy: str | None = None
    is_upgrade: bool = False

    def as_fix(self) -> Fix:
        return Fix(**{name: getattr(self, name) for name in Fix.model_fields})


def build_fixes(
    rules: Sequence[FixRule], situation: Situation, *, checks_text: bool = True
) -> list[Offer]:
    """Those of the rules that apply, in their order. A user's own texts are not checked."""
    return _offers(remedies.spelled_out(rules), situation, checks_text=checks_text)


def named_fixes(names: Iterable[str], situation: Situation) -> list[Offer]:
    return _offers(remedies.named(names), situation, checks_text=True)


def _offers(forms: Sequence[FixRule], situation: Situation, *, checks_text: bool) -> list[Offer]:
    fixes: list[Offer] = []
    settled_groups: set[str | None] = set()
    for rule in forms:
        if rule.group and rule.group in settled_groups:
            continue
        # Most rules fail here. Conditions on computed values must wait for those.
        if not (rule.compute or rule.upgrade or all_hold(rule.when, situation)):
            continue
        is_ours = checks_text or rule.use
        checked = _for_release(rule, situation) if is_ours else rule
        if fix := checked and _build(checked, situation):
            if is_ours:
                fix.text, fix.cost = dated(fix.text, fix.cost, situation)
            fixes.append(fix)
            settled_groups.add(rule.group)
    return without_repeats(fixes)


def without_repeats(fixes: Sequence[Offer]) -> list[Offer]:
    return [fix for n, fix in enumerate(fixes) if not any(_repeats(fix, f) for f in fixes[:n])]


def _for_release(rule: FixRule, situation: Situation) -> FixRule | None:
    """Without the sentences that name a setting which the release lacks; None if the first does."""
    if rule.upgrade:
        return rule

    def holds(sentence: str) -> bool:
        return all(
            situation.release.has(name)
            or name in (*rule.unset, "--help")
            or name in situation.message
            or situation.launch.value_of(name) is not None
            for name in settings_in(sentence)
        )

    first, *rest = re.split(r"(?<=\.) (?=[A-Z`])", rule.text)
    if not holds(first):
        return None
    return rule.model_copy(update={"text": " ".join([first, *filter(holds, rest)])})


def _build(rule: FixRule, situation: Situation) -> Offer | None:
    computed = compute(rule.compute, situation) if rule.compute else {}
    if computed is None:
        return None
    situation = situation.with_values(values_in(computed))
    warnings: list[str] = []
    target = None
    if rule.upgrade:
        wanted = fill(rule.upgrade, situation)
        target = upgrade_target(wanted, situation) if wanted else None
        if target is None:
            return None
        situation = situation.with_values({"upgrade": target.name})
    if not all_hold(rule.when, situation):
        return None
    text = fill(rule.text, situation)
    changes = _changes(rule, computed, situation)
    if text is None or changes is None:
        return None
    to_set, to_unset = changes
    if not all(map(situation.release.has, to_set)):
        return None
    command = None
    if to_set or to_unset:
        # A flag that goes may be another spelling of the one that takes its place.
        going = {normalized(name, situation.release) for name in to_unset}
        going |= set(filter(situation.launch.is_refused, to_set))
        to_set = {n: v for n, v in to_set.items() if n in going or not is_in_force(n, v, situation)}
        to_unset = [name for name in to_unset if not situation.launch.lacks(name)]
        # The text is about the rule's own settings; a calculator's only go along with them.
        own = [fill(name, situation) for name in (*rule.set, *rule.unset)] or [*to_set, *to_unset]
        # An upgrade is still worth making when the settings that go with it are there.
        if not rule.upgrade and not any(name in to_set or name in to_unset for name in own):
            return None
        if warning := _too_few_devices(to_set, situation):
            warnings.append(warning)
        elif to_set or to_unset:
            command = situation.launch.rewrite(to_set, to_unset)
    # What it changes lies outside the command, such as in a `--config` file.
    if command and command == situation.launch.rewrite():
        command = None
    return Offer(
        text=" ".join([upgrade_text(text, target, situation) if target else text, *warnings]),
        set=to_set,
        unset=to_unset,
        command=command.text if command else None,
        command_format=command.format if command else "shell",
        cost=fill(rule.cost, situation) if rule.cost else None,
        basis=rule.basis,
        kind=rule.kind,
        reference=rule.reference,
        remedy=rule.use,
        is_upgrade=rule.upgrade is not None,
    )


def _too_few_devices(to_set: Mapping[str, str], situation: Situation) -> str | None:
    """Only the user knows which further GPUs are theirs to take."""
    visible = situation.launch.env.get("CUDA_VISIBLE_DEVICES", "$")
    sizes = [to_set.get(flag, "") for flag in _PARALLEL_SIZES]
    needed = math.prod(int(size) for size in sizes if size.isdecimal())
    if "$" in visible or needed <= max(visible.count(",") + 1, situation.number("gpu_count") or 0):
        return None
    return f"List {needed} GPUs in `CUDA_VISIBLE_DEVICES` too."


def compute(name: str, situation: Situation) -> Computed | None:
    calculator = find_calculator(name)
    try:
        return calculator(situation) if calculator else None
    except ArithmeticError:
        # A log can hold any number, such as a GPU of 0 GiB.
        return None


def values_in(computed: Computed) -> Mapping[str, Value]:
    return {
        name: value
        for name, value in computed.items()
        if value is not None and not name.startswith(("--", "$"))
    }


def _changes(
    rule: FixRule, computed: Computed, situation: Situation
) -> tuple[dict[str, str], list[str]] | None:
    """What to set and to unset; None if one of their values is unknown."""
    to_set, to_unset = {}, []
    for name_template, template in rule.set.items():
        name, value = fill(name_template, situation), fill(template, situation)
        if not name or value is None:
            return None
        to_set[name] = value
    for template in rule.unset:
        if not (name := fill(template, situation)):
            return None
        to_unset.append(name)
    for key, setting in computed.items():
        if not key.startswith(("--", "$")):
            continue
        name = key.removeprefix("$")
        if setting is None:
            to_unset.append(name)
        else:
            to_set[name] = _setting_text(name, setting)
    return to_set, [name for name in dict.fromkeys(to_unset) if name not in to_set]


def _setting_text(name: str, setting: Value) -> str:
    if isinstance(setting, bool):
        if not name.startswith("--"):
            return str(int(setting))
        return "" if setting and "." not in name else str(setting).lower()
    return str(round(setting, 4)).removesuffix(".0") if isinstance(setting, float) else str(setting)


def _repeats(fix: Offer, earlier: Offer) -> bool:
    if fix.is_upgrade and earlier.is_upgrade and fix.remedy and fix.basis == "guess":
        return True
    if fix.unset and fix.unset[:1] == earlier.unset[:1] and not (fix.set or earlier.set):
        # The other flags that go only belong to the first.
        return True
    same_change = (fix.set, fix.unset) == (earlier.set, earlier.unset)
    return same_change and (bool(fix.set or fix.unset) or fix.text == earlier.text)
