"""vLLM's options: read them from words, and apply a change to them."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from vllm_triage.knowledge.releases import Release, lifetime, resolve
from vllm_triage.launch.words import Word, literal, required
from vllm_triage.privacy.secret_names import is_secret_name

_SECRETS = {"APIKEY": "VLLM_API_KEY", "HFTOKEN": "HF_TOKEN"}
_FLAG = re.compile(r"--?[A-Za-z]")
_FIRST_WITH_DOTTED_FLAGS = (0, 9, 1)
_MOST_DOTS = 8


class Option(NamedTuple):
    # The canonical long flag; "" for a word that belongs to no flag.
    flag: str
    values: tuple[Word, ...]
    # As the command spells it, flag included.
    words: tuple[Word, ...]
    # Its value in Python, where the log showed that.
    logged: tuple[object] | None = None

    @property
    def text(self) -> str:
        return " ".join(value.text for value in self.values)

    @property
    def base(self) -> str:
        return self.flag.partition(".")[0]


def make_option(flag: str, values: Sequence[str], logged: tuple[object] | None = None) -> Option:
    words = tuple(map(literal, values))
    if [word.text for word in words] != list(values):
        # It holds a secret, which only `words` has masked.
        logged = (words[0].text,) if logged and isinstance(logged[0], str) else None
    if len(values) == 1 and values[0].startswith("-") and not re.fullmatch(r"-[\d.]+", values[0]):
        return _hidden(Option(flag, words, (literal(f"{flag}={values[0]}"),), logged))
    return _hidden(Option(flag, words, (literal(flag), *words), logged))


def _hidden(option: Option) -> Option:
    """A key becomes a variable, also under a mistyped name such as `--apikey`."""
    if not is_secret_name(option.flag) or all(map(_is_reference, option.values)):
        return option
    name = re.sub(r"[^A-Z0-9]+", "_", option.flag.upper()).strip("_")
    name = _SECRETS.get(name.replace("_", ""), name)
    keys = tuple(required(f"{name}_{n + 1}" if n else name) for n in range(len(option.values)))
    return Option(option.flag, keys, (literal(option.flag), *keys))


def _is_reference(word: Word) -> bool:
    """Also in Kubernetes' form, `$(NAME)`."""
    return word.is_variable or (word.expands and bool(re.fullmatch(r"\$\([A-Z_\d]+\)", word.text)))


def normalized(name: str, release: Release) -> str:
    """The long flag, with dashes, that vLLM takes a name for."""
    flag, dot, keys = name.partition("=")[0].partition(".")
    if flag.startswith("--"):
        flag = flag.replace("_", "-")
        if release.kind_of(flag) is None and flag not in release.aliases:
            longer = [known for known in release.flags if known.startswith(flag)]
            flag = longer[0] if len(longer) == 1 else flag
    return release.aliases.get(flag, flag) + dot + keys


def as_flag(name: str) -> str:
    return "--" + name.lstrip("-").replace("_", "-")


def opposite(flag: str) -> str:
    return f"--{flag[5:]}" if flag.startswith("--no-") else f"--no-{flag[2:]}"


def flags_of(options: Sequence[Option]) -> dict[str, str]:
    """Of a switch and its `--no-` form, the last counts."""
    flags: dict[str, str] = {}
    for option in options:
        if option.flag not in ("", "--model"):
            flags.pop(opposite(option.flag), None)
            flags[option.flag] = option.text
    return flags


def read_options(
    words: Sequence[Word], release: Release, *, hides_keys: bool = True
) -> list[Option]:
    options = []
    position = 0
    while position < len(words):
        word = words[position]
        start = position = position + 1
        if not _FLAG.match(word.text):
            options.append(Option("", (word,), (word,)))
            continue
        name, equals, value = word.text.partition("=")
        if level := re.fullmatch(r"-O(\d)", word.text):
            name, equals, value = "-O", "=", level[1]
        flag = normalized(name, release)
        if flag == "-O":
            flag = "--optimization-level"
        kind = "value" if "." in flag else release.kind_of(flag)
        most = 0 if equals or kind in ("switch", "toggle") else len(words)
        most = min(most, 1) if kind in ("value", "optional") else most
        while position < min(len(words), start + most) and not _FLAG.match(words[position].text):
            is_owed = position == start and _takes_values(flag, kind)
            if words[position].may_be_several and not is_owed:
                break
            position += 1
        values = tuple(words[start:position])
        if equals:
            values = (replace(literal(value), expands=word.expands),)
        option = Option(flag, values, tuple(words[start - 1 : position]))
        options.append(_hidden(option) if hides_keys else option)
    return _with_model_freed(options, release)


def _takes_values(flag: str, kind: str | None) -> bool:
    """A flag that is gone is judged as the last release that had it did."""
    if kind is None and (span := lifetime(flag)):
        kind = resolve(span[1]).kind_of(flag)
    return kind not in ("switch", "toggle")


def _with_model_freed(options: list[Option], release: Release) -> list[Option]:
    """In `vllm serve --mistyped MODEL`, the last word is not the unknown flag's value."""
    if any(option.flag in ("", "--model", "--config") for option in options):
        return options
    for index, option in enumerate(options):
        if release.kind_of(option.base) is None and len(option.words) > 1:
            flag = Option(option.flag, option.values[:-1], option.words[:-1])
            model = Option("", option.words[-1:], option.words[-1:])
            return [*options[:index], flag, model, *options[index + 1 :]]
    return options


def model_option(options: Sequence[Option]) -> Option | None:
    named = (option for option in options if option.flag == "--model" and option.values)
    return next(named, None) or next((option for option in options if not option.flag), None)


def json_value(text: str) -> Any:  # noqa: ANN401
    """The text as JSON, or else as it is."""
    try:
        return json.loads(text) if text.count("{") + text.count("[") < 200 else text
    except ValueError:
        return text


def amount(text: str) -> int | None:
    """A whole number as the command line reads it: `8K` is binary and `8k` decimal."""
    found = re.fullmatch(r"(\d{1,18}(?:\.\d{1,9})?)([kmgtKMGT]?)", text)
    if found is None:
        return None
    power = "kmgt".index(found[2].lower()) + 1 if found[2] else 0
    unit: int = (1024 if found[2].isupper() else 1000) ** power
    return int(float(found[1]) * unit)


def json_text(value: object) -> str:
    return (
        value
        if isinstance(value, str)
        else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    )


def nested(flags: Mapping[str, str], base: str) -> dict[str, Any]:
    """The object that `--base '{...}'` and `--base.key value` make up."""
    whole: dict[str, Any] = {}
    for flag, text in flags.items():
        name, *keys = flag.split(".", _MOST_DOTS)
        if name == base:
            value = json_value(text)
            if not keys and isinstance(value, int) and base == "--compilation-config":
                value = {"level": value}
            for key in reversed(keys):
                value = {key: value}
            whole = merged(whole, value) if isinstance(value, dict) else whole
    return whole


def merged(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(old)
    for key, value in new.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return result


def without(options: Sequence[Option], name: str, release: Release) -> list[Option]:
    """Drop a flag, a key of its JSON, or a stray word."""
    flag = normalized(name, release)
    base, *keys = flag.split(".")
    kept = []
    for option in options:
        if option.flag == flag or option.flag.startswith(f"{flag}."):
            continue
        if not option.flag and option.text == name:
            continue
        if keys and option.flag == base:
            inner = whole = nested({base: option.text}, base)
            for key in keys[:-1]:
                inner = inner[key] if isinstance(inner.get(key), dict) else {}
            if keys[-1] in inner:
                del inner[keys[-1]]
                kept += [make_option(base, [json_text(whole)])] if whole else []
                continue
        kept.append(option)
    return kept


def with_flag(
    options: Sequence[Option], flag: str, text: str, release: Release
) -> list[Option] | None:
    """Set a flag in the place of its old value. None if that would lose part of the old one."""
    base = flag.partition(".")[0]
    old = [option for option in options if option.base in (base, opposite(base))]
    if (
        "." in flag
        and release.number >= _FIRST_WITH_DOTTED_FLAGS
        and all(o.flag != base for o in old)
    ):
        old = [option for option in old if option.flag == flag]
    elif "." in flag or isinstance(json_value(text), dict):
        # vLLM keeps only the last of several values, so the user's keys must move into ours.
        if any(value.expands for option in old for value in option.values):
            return None
        theirs = nested({option.flag: option.text for option in old}, base)
        if "." in flag and not theirs and any(o.text not in ("", "{}") for o in old):
            return None
        if theirs or "." in flag:
            flag, text = base, json_text(merged(theirs, nested({flag: text}, base)))
    values = text.split() if release.kind_of(flag) == "list" else [text] if text else []
    place = options.index(old[0]) if old else len(options)
    rest = [option for option in options[place:] if option not in old]
    return [*options[:place], make_option(flag, values), *rest]


def without_input(message: str) -> str:
    """pydantic goes on to print its input, which names settings that are not at fault."""
    return message.partition("[type=")[0]


def names_in(message: str, release: Release) -> list[str]:
    """The variables, then the flags, of this release that an error names in any spelling."""
    message = without_input(message)[:2_000]
    words = r"(?<![\w-])(?:--[a-z][a-z\d-]{1,60}|[a-z]{2,20}(?:_[a-z\d]{1,20}){1,8}\b(?![(.]\w))"
    names = (*re.findall(r"\bVLLM_[A-Z0-9_]+", message), *map(as_flag, re.findall(words, message)))
    return [name for name in dict.fromkeys(names) if release.has(name)]
