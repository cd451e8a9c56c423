"""The versions of other packages that a vLLM release asks for."""

import operator
import re
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from vllm_triage.knowledge.release_table import entries, pairs, rows
from vllm_triage.knowledge.releases import Release
from vllm_triage.knowledge.versions import next_after, version_of
from vllm_triage.parse.package_names import canonical

if TYPE_CHECKING:
    from packaging.version import Version

_CLAUSE = re.compile(r"([<>=!~]=|[<>])(\d{1,9}(?:\.\d{1,9}){0,3})(\.\*)?(\.post\d{1,4})?")
_PARTS = 4
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "~=": operator.ge,
}


class Requirement(NamedTuple):
    name: str
    # As in `[standard]`.
    extras: str
    # As the release declares it, such as `>=4.56.0,<5`.
    declared: str
    # The same, without versions that came after the release and may break it.
    dated: str

    def __str__(self) -> str:
        return f"{self.name}{self.extras}{self.dated}"


def requirement_of(release: Release, package: str) -> Requirement | None:
    """Of the default CUDA build or one of its extras.

    None unless the table knows the release, or the releases on both sides of it agree.
    """
    if not release.known or release.is_outside_table:
        return None
    name = canonical(package)
    texts = {(pairs("extras", [r]) | pairs("requirements", [r])).get(name) for r in release.listed}
    if len(texts) > 1 or (text := texts.pop()) is None:
        return None
    extras, bracket, declared = text.rpartition("]")
    ceiling = pairs("ceilings", release.listed).get(name)
    dated = joined(_past_exclusions(declared), f"<{ceiling}") if ceiling else declared
    return Requirement(name, extras + bracket, declared, dated if overlap(dated) else declared)


def as_released(release: Release, package: str) -> Requirement | None:
    """Also of a package that only vLLM's own requirements bring along."""
    name = canonical(package)
    if name in pairs("extras", release.listed) | pairs("requirements", release.listed):
        return requirement_of(release, name)
    is_known = release.known and not release.is_outside_table
    ceiling = pairs("ceilings", release.listed).get(name) if is_known else None
    return Requirement(name, "", "", f"<{ceiling}") if ceiling else None


def first_day(release: Release) -> str | None:
    """The day on which it came out. None if it can no longer be installed."""
    return next(iter(entries("days", release.name)), None) if release.is_listed else None


def ever_required() -> set[str]:
    return {entry.partition(" ")[0] for entry in (*rows("requirements"), *rows("extras"))}


@cache
def ever_installed() -> frozenset[str]:
    """All that the install of some release brings along."""
    return frozenset(entry.partition(" ")[0] for entry in rows("ceilings"))


def is_dependency(name: str) -> bool:
    """Whether some release requires it, or brings it along."""
    return name in ever_installed() or name in ever_required()


def joined(*ranges: str) -> str:
    """One range, without the bounds that a tighter one makes needless."""
    clauses = list(dict.fromkeys(filter(None, ",".join(ranges).split(","))))
    if pins := [clause for clause in clauses if clause.startswith("==") and "*" not in clause]:
        return pins[0]
    lower = sorted((c for c in clauses if c[0] == ">"), key=lambda c: (_bound(c), "=" not in c))
    upper = sorted((c for c in clauses if c[0] == "<"), key=lambda c: (_bound(c), "=" in c))
    return ",".join([*lower[-1:], *upper[:1], *(c for c in clauses if c[0] not in "<>")])


def overlap(*ranges: str) -> bool:
    """Whether some version lies in all of these ranges."""
    clauses = list(_CLAUSE.finditer(",".join(ranges)))
    # If any version does, then one at or just above a bound does.
    bounds = [version_of("0"), *(_bound(clause[0]) for clause in clauses)]
    bounds += [version_of(next_after(clause[2])) for clause in clauses]
    # A local version lies between its public one and the next.
    versions = [*bounds, *(version_of(f"{bound}+above") for bound in bounds)]
    return any(all(_meets(version, clause) for clause in clauses) for version in versions)


def _meets(version: "Version", clause: re.Match[str]) -> bool:
    numbers, padded = version_of(clause[2]).release, version.release + (0,) * _PARTS
    if clause[3]:
        return bool(_COMPARISONS[clause[1]](padded[: len(numbers)], numbers))
    if clause[1] == "~=" and padded[: len(numbers) - 1] != numbers[:-1]:
        return False
    return bool(_COMPARISONS[clause[1]](version, _bound(clause[0])))


def _past_exclusions(declared: str) -> str:
    """`>=4.56,!=5.0.*,!=5.5.0` means 5.5.1 and later to someone who installs the newest."""
    clauses = declared.split(",")
    last = max((c for c in clauses if c.startswith("!=")), key=_bound, default="*")
    if last.endswith("*"):
        return declared
    return joined(*(c for c in clauses if not c.startswith("!=")), f">{last[2:]}")


def _bound(clause: str) -> "Version":
    found = _CLAUSE.match(clause)
    return version_of(found[2] + (found[4] or "") if found else "0")
