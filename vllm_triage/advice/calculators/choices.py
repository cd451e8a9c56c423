"""The valid name or value nearest to one that vLLM refused.

The signature captures the refused one as `given`, and the message's own list as `choices`.
"""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from vllm_triage.advice.calculators import Computed, calculator
from vllm_triage.facts import Value
from vllm_triage.knowledge.releases import all_releases
from vllm_triage.library.situation import Situation

_LONGEST_LIST = 12
_MOST_CHOICES = 500
_SYNONYMS = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "float8": "fp8"}
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


def _plain(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


def nearest_name(given: str, choices: Sequence[str], cutoff: float = 0.75) -> str | None:
    """The choice that was probably meant; for a number, the next one up."""
    others = [choice for choice in choices if choice != given]
    if re.fullmatch("[0-9]{1,9}", given):
        numbers = [int(choice) for choice in others if re.fullmatch("[0-9]{1,9}", choice)]
        larger = [number for number in numbers if number > int(given)]
        return str(min(larger)) if larger else None
    by_plain = {_plain(choice): choice for choice in others}
    wanted = _plain(_SYNONYMS.get(given.lower(), given))
    if wanted in by_plain:
        return by_plain[wanted]
    longer = [plain for plain in by_plain if len(wanted) >= 4 and plain.startswith(wanted)]
    found = sorted(longer, key=len) or get_close_matches(wanted, by_plain, 1, cutoff)
    return by_plain[found[0]] if found else None


def _choices(situation: Situation) -> list[str]:
    names = re.findall(r"\w[\w.-]{0,60}", str(situation.get("choices") or ""), re.ASCII)
    return [name.rstrip(".") for name in names[:_MOST_CHOICES] if name not in ("or", "None")]


@calculator("nearest", "valid", needs=("choices",), may_use=("given",))
def nearest(situation: Situation) -> Computed:
    choices = _choices(situation)
    values: dict[str, Value] = {}
    if name := nearest_name(str(situation.get("given") or ""), choices):
        values["nearest"] = name
    if 0 < len(choices) <= _LONGEST_LIST:
        values["valid"] = ", ".join(f"`{choice}`" for choice in choices)
    return values


@calculator("nearest", "first_release", "is_in_python", needs=("given",), may_use=("choices",))
def parser(situation: Situation) -> Computed:
    """A parser that a later release has is no typo: its neighbours read other models' output."""
    given = str(situation.get("given") or "")
    reasoning = "reasoning" in situation.message.lower().partition("parser")[0]
    names = [
        (release, release.reasoning_parsers if reasoning else release.tool_parsers)
        for release in (situation.release, *all_releases())
    ]
    current, own = names.pop(0)
    if given in own and situation.get("rust_front_end"):
        return {"is_in_python": True}
    first = next((release for release, parsers in names if given in parsers), None)
    if first and given in names[-1][1] and (not current.known or given not in own):
        return {"first_release": first.name}
    return {"nearest": nearest_name(given, _choices(situation) or sorted(own))}


@calculator("first_release", needs=("flag", "given"))
def later_value(situation: Situation) -> Computed | None:
    """The first release that lists the refused value, if the newest with that flag still does."""
    flag, given = str(situation.get("flag")), str(situation.get("given"))
    lists = [(r, choices) for r in all_releases() if (choices := r.choices(flag))]
    taking = [release for release, choices in lists if given in choices]
    is_later = taking and taking[0] != lists[0][0] and taking[-1] == lists[-1][0]
    return {"first_release": taking[0].name} if is_later else None


@calculator("allowed_rank", needs=("rank",))
def lora_rank(situation: Situation) -> Computed | None:
    rank = situation.number("rank") or 0
    most = 256 if situation.release.number < (0, 8) else 512
    allowed = next((size for size in _LORA_RANKS if rank <= size <= most), None)
    return {"allowed_rank": allowed} if allowed else None
