"""Which settings a retry or a guessed fix may touch, by `tables/retry.toml`."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, Literal

from vllm_triage.knowledge.releases import Release, lifetime, resolve
from vllm_triage.launch.options import as_flag
from vllm_triage.library.tables import table
from vllm_triage.model import RootCause
from vllm_triage.privacy.secret_names import is_secret_name

# `--hots` is this like `--host`.
_LIKENESS = 0.72
# Any other value of a flag that no release has may be an address or a key.
_PLAIN_VALUE = re.compile(r"(?i)|true|false|-?\d{1,9}(?:\.\d+)?[kmg]?")


def guarded(name: str, old: str | None, new: str | None, release: Release) -> str | None:
    """What a change would touch that it must not. None stands for a setting that is not there."""
    rules, bare = table("retry"), _bare(name)
    if is_secret_name(bare):
        return "a key"
    is_refused = new is None and name.startswith("-") and not release.has(bare)
    for row in rules["protected"]:
        if _names(row, bare) and not (row.get("until_removed") and is_refused and lifetime(bare)):
            return str(row["what"])
    rows, value = (rules["never_dropped"], old) if new is None else (rules["never_set"], new)
    for row in rows:
        if _names(row, name) and re.fullmatch(row.get("values", "(?s).*"), value or ""):
            return str(row["what"])
    return _meant_guard(bare, release) if is_refused and not lifetime(bare) else None


def guarded_inside(name: str, values: Sequence[str | None], release: Release) -> str | None:
    """Of a key of a JSON flag, and of the keys within its values."""
    inner = re.findall(r'"([\w.-]{1,80})":', " ".join(filter(None, values)))
    keys = (as_flag(key.lower()) for key in (*name.split(".")[1:], *inner))
    return next(filter(None, (guarded(key, "", "", release) for key in keys)), None)


def is_self_contained(flag: str) -> bool:
    return flag in table("retry")["self_contained"]


def may_guard(flag: str, value: str) -> bool:
    """Nothing says what a fork's flag is for, or what its user believed it to do."""
    is_plain = _PLAIN_VALUE.fullmatch(value) and not flag.startswith(("--max-", "--only-"))
    return not (is_plain or lifetime(_bare(flag)))


def is_beyond_settings(cause: RootCause) -> bool:
    """A damaged file stays damaged, and argparse names every word that it refuses."""
    is_argparse = re.search(r"error: (?:unrecognized|argument|ambiguous)", cause.message)
    return bool(is_argparse) or cause.signature in table("retry")["search"]["beyond_settings"]


def place_in_search(name: str, release: Release) -> Literal["early", "late"] | None:
    """When the search tries without one of the user's settings; None for never."""
    rules = table("retry")["search"]
    if guarded(name, None, None, release) or re.fullmatch(rules["kept"], _bare(name)):
        return None
    if name.startswith(("-", "VLLM_")):
        span = lifetime(_bare(name))
        if not span or resolve(span[0]).number > resolve(table("retry")["reviewed_up_to"]).number:
            return None
    if not (name.startswith("-") or re.fullmatch(rules["variables"], name)):
        return None
    return "late" if re.fullmatch(rules["late"], name) else "early"


def is_spare_word(word: str) -> bool:
    return bool(re.fullmatch(table("retry")["search"]["spare_words"], word))


def _meant_guard(flag: str, release: Release) -> str | None:
    """To drop a mistyped `--host` would open the server to every network."""
    nearest = get_close_matches(flag.lower(), list(release.flags), 1, _LIKENESS)
    longer = [known for known in release.flags if len(flag) > 4 and known.startswith(flag)]
    return next(filter(None, (guarded(f, "", None, release) for f in (*nearest, *longer))), None)


def _bare(name: str) -> str:
    return re.sub(r"^--no-", "--", name.partition(".")[0])


def _names(row: dict[str, Any], name: str) -> bool:
    return bool(re.fullmatch(row["names"], name))
