"""What each vLLM release accepts and needs. `scripts/build_release_table.py` writes the table."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Literal, cast

from vllm_triage.knowledge.release_table import entries, holders, names, pairs, rows

Number = tuple[int, int, int]
# A `toggle` is a switch with a `--no-` form. An `optional` flag takes one value or none.
FlagKind = Literal["switch", "toggle", "optional", "value", "list"]

_VERSION = re.compile(
    r"v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?(\.\d{1,4}(?!\d))?(\.post\d{1,4})?([^+]*)(?:\+(.*))?"
)
# What follows the `+` in vLLM's own wheels and images.
_OFFICIAL_TAG = re.compile(r"cu\d+|cpu|xpu|tpu|empty|(?:rocm|neuron|gaudi)[\d.]*")
# From here on, a patch release is its predecessor with a few fixes, and no cut of the main branch.
_FIRST_WITH_HOTFIXES_ONLY = (0, 12, 0)
# Hardware plugins define these, not vLLM.
_PLUGIN_VARIABLES = ("VLLM_ASCEND_", "VLLM_NEURON_", "VLLM_HPU_", "VLLM_SPYRE_")
_FIRST_TO_LOG_ONLY_CHANGES = (0, 9, 0)
# Seen in the argument dumps of releases older than the table.
_OLDER_DEFAULTS = ("--block-size 16", "--max-num-seqs 256", '--guided-decoding-backend "outlines"')


@dataclass(frozen=True)
class Release:
    """The vLLM that wrote a log."""

    number: Number
    # With a hotfix's suffix, as in 0.10.1.1 and 0.8.5.post1.
    name: str
    # False if the log shows no usable version; `number` and `name` are then the newest's.
    known: bool
    note: str | None
    # A release candidate or development build, which comes before `number`.
    prerelease: bool
    default_utilization: float
    torch: str
    cuda: str
    python: str
    min_capability: int
    # The table's releases that stand for this one: itself, or a development build's neighbours.
    listed: tuple[str, ...]
    # Built from a checkout or a fork, so its number does not say what it holds.
    from_source: bool = False
    # It is one of `listed` as published, and the frames do not say which.
    is_any_listed: bool = False

    @property
    def is_listed(self) -> bool:
        """Whether the log shows a release of the table, so that its pins are known."""
        return self.known and self.listed == (self.name,) and not self.prerelease

    @property
    def is_published(self) -> bool:
        """Whether it is a wheel of the table, so that the pins which `listed` agree on hold."""
        return self.is_listed or self.is_any_listed

    @property
    def is_outside_table(self) -> bool:
        return not _number(names()[0]) <= self.number <= _number(names()[-1])

    @cached_property
    def flags(self) -> Mapping[str, FlagKind]:
        """Long flags, without their `--no-` forms."""
        first, *others = (pairs("flags", [name]) for name in self.listed)
        shared = {flag: kind for flag, kind in first.items() if all(flag in o for o in others)}
        for flag, kind in shared.items():
            if kind == "toggle" and any(other[flag] != kind for other in others):
                shared[flag] = "switch"
        return cast("Mapping[str, FlagKind]", shared)

    @cached_property
    def serve_only_flags(self) -> frozenset[str]:
        """Those of `flags` that `python -m vllm.entrypoints...` lacks."""
        return frozenset(pairs("serve_only", self.listed))

    @cached_property
    def aliases(self) -> Mapping[str, str]:
        """Such as `-tp` to `--tensor-parallel-size`."""
        return pairs("aliases", self.listed)

    @cached_property
    def variables(self) -> frozenset[str]:
        return self._shared("variables")

    @cached_property
    def quantization_methods(self) -> frozenset[str]:
        return self._shared("quantization")

    @cached_property
    def tool_parsers(self) -> frozenset[str]:
        return self._shared("tool_parsers")

    @cached_property
    def reasoning_parsers(self) -> frozenset[str]:
        return self._shared("reasoning_parsers")

    def has(self, name: str) -> bool:
        """Whether it accepts a flag, a key of one, or a variable.

        Keys of a free-form flag such as `--hf-overrides` pass, as do others' variables.
        """
        if not name.startswith("-"):
            return not is_vllm_variable(name) or name in self.variables
        flag, dot, _ = name.partition(".")
        if flag not in self.flags and self.flags.get(flag.replace("--no-", "--", 1)) != "toggle":
            return False
        return not dot or all(_has_key(name, release) for release in self.listed)

    def choices(self, name: str) -> frozenset[str] | None:
        """The built-in values of a flag, key or variable; None where the source lists none."""
        found = [_choices(release).get(name) for release in self.listed]
        return frozenset.intersection(*map(frozenset, filter(None, found))) if all(found) else None

    def takes(self, name: str, value: str) -> bool:
        """False only for a value that its choices lack, whatever the case and the dashes."""
        choices = self.choices(name)
        return choices is None or _plain(value) in map(_plain, choices)

    def kind_of(self, flag: str) -> FlagKind | None:
        """For reading a command, which may hold a flag of another release."""
        if flag not in self.flags and flag.startswith("--no-") and self.kind_of(f"--{flag[5:]}"):
            return "switch"
        return self.flags.get(flag) or cast("FlagKind | None", _kinds_ever().get(flag))

    def is_default(self, flag: str, value: object) -> bool:
        """Known for releases that log every argument, and for the fields of dotted flags."""
        return any(
            default == "*" or json.loads(default) == value
            for default in self._defaults.get(flag, ())
        )

    def is_before(self, number: Number) -> bool:
        return self.number < number or (self.number == number and self.prerelease)

    @cached_property
    def _defaults(self) -> Mapping[str, list[str]]:
        listed = list(self.listed)
        dumping = [name for name in names() if _number(name) <= _FIRST_TO_LOG_ONLY_CHANGES]
        if not self.known:
            listed += dumping
        elif self.prerelease or self.number != _number(listed[0]):
            # Its defaults may already be those of the next release.
            listed += [name for name in dumping if _number(name) > self.number][:1]
        found = {entry for name in listed for entry in entries("defaults", name)}
        if self.number < _number(dumping[0]):
            found.update(_OLDER_DEFAULTS)
        defaults: dict[str, list[str]] = {}
        for entry in found:
            flag, _, default = entry.partition(" ")
            defaults.setdefault(flag, []).append(default)
        return defaults

    def _shared(self, section: str) -> frozenset[str]:
        return frozenset.intersection(*(frozenset(entries(section, n)) for n in self.listed))


@lru_cache(maxsize=256)
def resolve(version: str | None) -> Release:
    """The release behind a version as a log prints it."""
    version, oldest, latest = (version or "").strip(), names()[0], names()[-1]
    found = _VERSION.match(version)
    number = (int(found[1]), int(found[2]), int(found[3] or 0)) if found else (0, 0, 0)
    # A source build without tags calls itself 0.1.dev or 0.0.0, and one with stale tags has a date.
    is_stale = number < _number(oldest) and re.search(r"\.d202[5-9]|\.d20[3-9]", version)
    if found is None or number < (0, 2, 0) or is_stale:
        note = f"The log does not show its vLLM release, so the advice is for {latest}."
        release = _release(_number(latest), latest, (latest,), note)
        return replace(release, known=False, from_source=bool(found) or version == "dev")

    plain = ".".join(map(str, number))
    name = f"{plain}{found[4] or ''}{found[5] or ''}"
    unreleased = bool(re.search(r"dev|rc|[ab]\d", found[6]))
    outside = None
    if number < _number(oldest):
        outside = f"vLLM {plain} is older than any release known here; the advice is for {oldest}."
    elif number > _number(latest):
        outside = f"vLLM {plain} is newer than any release known here; the advice is for {latest}."
    listed = _neighbours(name, unreleased=unreleased, on_main="dev" in found[6])
    return replace(
        _release(number, plain if unreleased else name, listed, outside),
        # A development build after a hotfix, such as 0.8.5.post2.dev1, is past its number.
        prerelease=unreleased and name == plain,
        from_source="dev" in found[6] or bool(found[7] and not _OFFICIAL_TAG.fullmatch(found[7])),
    )


def _neighbours(name: str, *, unreleased: bool, on_main: bool) -> tuple[str, ...]:
    if not unreleased and name in names():
        return (name,)
    earlier = [other for other in names() if order_of(other) < order_of(name)]
    later = names()[len(earlier) :] if unreleased else ()
    if on_main and _number(name) >= _FIRST_WITH_HOTFIXES_ONLY:
        later = tuple(other for other in later if _number(other)[2] == 0)
    return (*earlier[-1:], *later[:1]) or names()[:1]


def is_other_build(logged: str | None, installed: str | None) -> bool:
    """vLLM logs its version without the tag of its hardware."""
    return bool(logged and installed and logged.partition("+")[0] != installed.partition("+")[0])


def newest() -> Release:
    return resolve(names()[-1])


def all_releases() -> list[Release]:
    """Oldest first."""
    return [resolve(name) for name in names()]


def lifetime(name: str) -> tuple[str, str] | None:
    """The first and the last release that has a flag (whatever its key) or variable, or None."""
    if name.startswith("-"):
        flag = name.partition(".")[0]
        forms = [f"{flag} {kind}" for kind in ("switch", "toggle", "optional", "value", "list")]
        forms.append(f"{flag.replace('--no-', '--', 1)} toggle")
        spans = " ".join(rows("flags").get(form, "") for form in forms)
    else:
        spans = rows("variables").get(name, "")
    having = holders(spans)
    return (having[0], having[-1]) if having else None


def releases_with(section: str, entry: str) -> list[Release]:
    """Oldest first; such as those with the `architectures` entry `LlamaForCausalLM`."""
    return [resolve(name) for name in holders(rows(section).get(entry, ""))]


@cache
def order_of(name: str) -> tuple[int, ...]:
    """Sorts releases and their hotfixes as `packaging` does, which every start would import."""
    return tuple(map(int, name.replace(".post", ".0.").split(".")))


def is_vllm_variable(name: str) -> bool:
    return name.startswith("VLLM_") and not name.startswith(_PLUGIN_VARIABLES)


def is_server_only(flag: str) -> bool:
    """Whether the flag belongs to the HTTP front end, so that `LLM()` does not take it."""
    return flag.partition(".")[0].replace("--no-", "--", 1) in rows("front_end")


def _release(number: Number, name: str, listed: tuple[str, ...], note: str | None) -> Release:
    facts = rows("releases")[listed[0]]
    return Release(
        number=number,
        name=name,
        known=True,
        note=note,
        prerelease=False,
        default_utilization=facts["utilization"],
        torch=facts["torch"],
        cuda=facts["cuda"],
        python=facts["python"],
        min_capability=facts["capability"],
        listed=listed,
    )


def _number(name: str) -> Number:
    major, minor, patch = order_of(name)[:3]
    return major, minor, patch


def _has_key(name: str, release: str) -> bool:
    # A `+` after a key appends to a list.
    path, *keys = name.removesuffix("+").split(".")
    for key in keys:
        known = _keys(release).get(path)
        if known is None:
            return True
        if (key := key.replace("-", "_")) not in known:
            return False
        path = f"{path}.{key}"
    return True


@cache
def _keys(release: str) -> dict[str, set[str]]:
    return _grouped(entry.rpartition(".") for entry in entries("keys", release))


@cache
def _choices(release: str) -> dict[str, set[str]]:
    return _grouped(entry.partition(" ") for entry in entries("choices", release))


def _grouped(parts: Iterable[tuple[str, str, str]]) -> dict[str, set[str]]:
    groups: dict[str, set[str]] = {}
    for name, _, member in parts:
        groups.setdefault(name, set()).add(member)
    return groups


def _plain(value: str) -> str:
    return value.lower().replace("-", "_")


@cache
def _kinds_ever() -> dict[str, str]:
    return dict(entry.split() for entry in rows("flags"))
