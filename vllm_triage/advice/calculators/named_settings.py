"""Find the settings that a configuration error speaks of, and values that pass its check."""

import math
import re

from vllm_triage.advice.calculators import Computed, calculator
from vllm_triage.advice.calculators.choices import nearest_name
from vllm_triage.facts import DEFAULT_PORT, Value
from vllm_triage.knowledge.releases import lifetime, resolve
from vllm_triage.launch.options import (
    as_flag,
    json_text,
    json_value,
    names_in,
    without_input,
)
from vllm_triage.library.situation import Situation

_LAST_PORT = 65535
_JSON_LISTS = ("--allowed-origins", "--allowed-methods", "--allowed-headers")


@calculator("named_flags", "own_flag")
def named(situation: Situation) -> Computed:
    """The flags that the message names in any spelling, and the first that the user has set."""
    flags = [name for name in names_in(situation.message, situation.release) if name[0] == "-"]
    flags = flags or _in_words(situation) or _by_checking_module(situation)
    own = [flag for flag in flags if situation.launch.value_of(flag) is not None]
    if not situation.launch.known:
        # vLLM quotes back a choice that it was given.
        quoted = re.findall(r"\b(\w+)=['\"](?!auto)", without_input(situation.message))
        own += [flag for flag in flags if flag in map(as_flag, quoted)]
    return {
        "named_flags": ", ".join(f"`{flag}`" for flag in flags[:4]) or None,
        "own_flag": own[0] if own else None,
    }


def _in_words(situation: Situation) -> list[str]:
    """The user's flags that the message spells as words, such as "tokenizer mode"."""
    message = without_input(situation.message[:2_000]).lower()
    words = {flag: flag[2:].replace("-", " ") for flag in situation.launch.flags}
    return [flag for flag, spelled in words.items() if " " in spelled and spelled in message]


def _by_checking_module(situation: Situation) -> list[str]:
    """`vllm/config/profiler.py` checks the keys of `--profiler-config`, and so on."""
    found = re.search(r"vllm/config/(\w+)\.py in [^\n]*\Z", situation.frames)
    flag = as_flag(f"{found[1]}_config") if found else None
    return [flag] if flag and situation.launch.value_of(flag) is not None else []


@calculator(
    "setting",
    "nearest_setting",
    "first_release",
    "last_release",
    "as_fraction",
    needs=("field",),
    may_use=("given",),
)
def field(situation: Situation) -> Computed:
    """The flag behind the Python name that was captured as `field`."""
    name = str(situation.get("field") or "")
    flag = "--kv-cache-dtype" if name == "cache_dtype" else as_flag(name)
    values: dict[str, Value | None] = {}
    if situation.release.has(flag):
        values["setting"] = flag
    elif span := lifetime(flag):
        gone = resolve(span[1]).number < situation.release.number
        values["last_release" if gone else "first_release"] = span[1] if gone else span[0]
    else:
        fields = [known[2:].replace("-", "_") for known in situation.release.flags]
        values["nearest_setting"] = nearest_name(name, fields, cutoff=0.85)
    if flag == "--gpu-memory-utilization":
        values["as_fraction"] = _as_fraction(situation.number("given") or 0)
    return values


@calculator("as_fraction")
def utilization_meant(situation: Situation) -> Computed | None:
    """Before pydantic checked the range, vLLM did so in its own words."""
    found = re.search(r"utilization must be less than 1\.0\. Got (\d{1,3})\.0", situation.message)
    return {"as_fraction": _as_fraction(int(found[1]))} if found else None


def _as_fraction(percent: float) -> float | None:
    return min(percent / 100, 0.95) if 10 <= percent <= 100 else None


@calculator("required_switch", needs=("required",))
def required_switch(situation: Situation) -> Computed | None:
    """The captured `required` flag, if it can be added without choosing a value."""
    flag = as_flag(str(situation.get("required") or ""))
    is_switch = situation.release.flags.get(flag) in ("switch", "toggle")
    return {"required_switch": flag} if is_switch else None


def _pairs(text: str) -> dict[str, object] | None:
    """Read `a=1,b=2`, or flat JSON whose quotes are wrong or gone."""
    pairs: dict[str, object] = {}
    for pair in (
        re.sub(r"""['"\\]""", "", text).strip().removeprefix("{").removesuffix("}").split(",")
    ):
        found = re.fullmatch(r"(\w+) ?[=:] ?([\w./@+-]+)", pair.strip())
        if found is None:
            return None
        value = found[2].lower() if found[2] in ("True", "False") else found[2]
        pairs[found[1]] = json_value(value)
    return pairs


@calculator("json", needs=("given",), may_use=("flag",))
def as_json(situation: Situation) -> Computed | None:
    """The JSON that the captured `given` text was meant to be."""
    given = str(situation.get("given") or "")
    # A shell splits unquoted JSON at its spaces, and then the rest is not in the message.
    if len(given) > 200 or given.count("{") != given.count("}"):
        return None
    if situation.get("flag") in _JSON_LISTS:
        items = re.findall(r"""[^\s,\[\]'"\\]+""", given)
        return {"json": json_text(items)} if items else None
    pairs = _pairs(given)
    return {"json": json_text(pairs)} if pairs else None


@calculator("port", "next_port", may_use=("bound_port",))
def next_port(situation: Situation) -> Computed:
    port = int(situation.number("bound_port") or situation.number("--port") or 0)
    if not port and situation.launch.known:
        port = DEFAULT_PORT
    following = port + 1 if 1024 <= port < _LAST_PORT else DEFAULT_PORT + 1
    return {"port": port or None, "next_port": following}


@calculator("enough_tokens", needs=("unit",))
def enough_tokens(situation: Situation) -> Computed | None:
    """A round batch budget that holds the captured `unit`."""
    unit = situation.number("unit")
    return {"enough_tokens": math.ceil(unit / 1024) * 1024} if unit else None
