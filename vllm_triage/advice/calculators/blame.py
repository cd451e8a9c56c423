"""Which of the user's own settings an error comes from, where no table knows that setting."""

import re

from vllm_triage.advice.calculators import Computed, calculator
from vllm_triage.launch.options import without_input
from vllm_triage.library import policy
from vllm_triage.library.situation import Situation
from vllm_triage.library.tables import table

_MESSAGE_CHARS = 2_000
# Further out, the code only passes all the settings on.
_FRAMES_NEAR_THE_ERROR = 3
_MOST_WORDS = 20
# A word of a value, and not a key of its JSON.
_WORD = r"""(?<![\w./:-])[\w./:-]{3,200}(?![\w./:-]|["']\s*:)"""
_SAYS_NOTHING = r"(?i)auto|true|false|none|null|default|vllm|model|cuda|[^a-z]*"
_CONVERSION = r"ValueError: (?:invalid literal for int|could not convert string)"
_READS_A_VARIABLE = r"""(?:environ(?:\.get)?[\[(]|getenv\()["']([A-Z][A-Z\d_]{3,60})["']"""
_REFUSES_A_VARIABLE = (
    r"ValueError: (?:Invalid|Unknown|Unrecognized) .{0,300}?"
    r"\b((?:VLLM|TORCH|PYTORCH|HF|TRITON|RAY)_[A-Z\d_]{2,60})\b"
)


@calculator("blamed_flag", "blame_reason", "may_drop")
def flag(situation: Situation) -> Computed | None:
    """The flag whose value or name is in the message, or else in the innermost of vLLM's code."""
    launch = situation.launch
    message = without_input(situation.message[:_MESSAGE_CHARS])
    # The model's name often holds a flag's value, such as `mistral` or `awq`.
    message = message.replace(launch.model, "") if launch.model else message
    code = _innermost_code(situation.frames)
    never = table("advice")["never_blamed"]
    given = {name: text for name, text in launch.flags.items() if not re.fullmatch(never, name)}
    # `--quantization bitsandbytes` would still be there without `--load-format bitsandbytes`.
    taken = {launch.model, *(text for name, text in launch.flags.items() if name not in given)}
    for reason, shows, evidence in (
        ("The message holds the value of your", _quotes_value, message),
        ("The message is about your", _spells_name, message),
        ("It failed in the code for your", _handles, code),
    ):
        for name, text in given.items():
            if shows(evidence, name, _words_of(text, taken)):
                may_drop = policy.guarded(name, text, None, situation.release) is None
                return {"blamed_flag": name, "blame_reason": reason, "may_drop": may_drop}
    return None


@calculator("blamed_variable")
def variable(situation: Situation) -> Computed | None:
    """The variable that the failing statement converts, or that a refusal of its value names."""
    # A helper may do the converting.
    innermost = "\n".join(situation.frames.splitlines()[-2:])
    is_conversion = re.match(_CONVERSION, situation.message)
    found = (is_conversion and re.search(_READS_A_VARIABLE, innermost)) or re.match(
        _REFUSES_A_VARIABLE, situation.message[:_MESSAGE_CHARS]
    )
    return {"blamed_variable": found[1]} if found else None


def _words_of(value: str, taken: set[str | None]) -> list[str]:
    words = re.findall(_WORD, value[:_MESSAGE_CHARS])[:_MOST_WORDS]
    return [word for word in words if word not in taken and not re.fullmatch(_SAYS_NOTHING, word)]


def _innermost_code(frames: str) -> str:
    own = [line for line in frames.splitlines() if "vllm/" in line.partition(" in ")[0]]
    called = [line for line in own[-_FRAMES_NEAR_THE_ERROR:] if " in <module>" not in line]
    return "\n".join(line.rpartition("vllm/")[2] for line in called)


def _quotes_value(message: str, _name: str, words: list[str]) -> bool:
    """Of a class that is named by its path, an import error quotes only the package."""
    return any(
        re.search(rf"(?i)(?<![\w./-]){re.escape(word)}(?![\w-])", message)
        or ("." in word and f"No module named '{word.partition('.')[0]}'" in message)
        for word in words
    )


def _spells_name(message: str, name: str, _words: list[str]) -> bool:
    """In words, or in the name of an attribute that is missing."""
    parts = [re.escape(part) for part in name.lstrip("-").split("-")[-2:]]
    forms = (f" {' '.join(parts)}", rf"attribute '\w{{0,60}}{'_'.join(parts)}")
    return len(parts) > 1 and re.search("|".join(forms), message.lower()) is not None


def _handles(code: str, name: str, words: list[str]) -> bool:
    """As a keyword argument, a setting is only passed on."""
    identifier = re.escape(name.lstrip("-").replace("-", "_"))
    if re.search(rf"(?:args|config)\.{identifier}\b(?!,|\.)", code):
        return True
    files = (rf"(?<!models)/{re.escape(word)}(?:_[a-z]+)?\.py in " for word in words)
    return any(re.search(pattern, code) for pattern in files)
