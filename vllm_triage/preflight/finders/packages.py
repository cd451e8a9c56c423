"""Installed packages, held against what vLLM requires."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from vllm_triage.advice.builds import other_build
from vllm_triage.knowledge.distributions import TIED_TO_TORCH
from vllm_triage.knowledge.requirements import joined, requirement_of
from vllm_triage.library.situation import Situation
from vllm_triage.machine.types import Packages
from vllm_triage.parse.package_names import canonical
from vllm_triage.preflight.finders import Values, finder

if TYPE_CHECKING:
    from packaging.requirements import Requirement

# `import vllm` itself fails without these.
_IMPORTED_AT_ONCE = ("torch", "transformers", "numpy", "pydantic", "msgspec", "pyzmq")


@finder("subject", "installed", "wanted", "requirement", "is_only_later", "is_vital")
def misfits(situation: Situation) -> Values:
    """`installed` is unknown for one that is missing. `is_only_later`: vLLM's range is open."""
    packages = situation.machine.packages
    if packages is None:
        return
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version

    for name, declared in _declared(packages, situation):
        installed = packages.versions.get(name)
        own = requirement_of(situation.release, name)
        # Only transformers' later minor releases are known to break vLLM.
        ceiling = own.dated if own and name == "transformers" and "<" not in declared else ""
        wanted = joined(declared, *(c for c in ceiling.split(",") if c.startswith("<")))
        values = {
            "subject": name,
            "wanted": wanted or None,
            "requirement": shlex.quote(name + wanted),
        }
        if installed is None and packages.python:
            yield values | {"is_vital": name in _IMPORTED_AT_ONCE}
        with suppress(ValueError):
            if installed and not SpecifierSet(wanted).contains(
                Version(installed), prereleases=True
            ):
                is_later = SpecifierSet(declared).contains(Version(installed), prereleases=True)
                yield values | {"installed": installed, "is_only_later": is_later}


@finder("subject", "module", "file", "is_vital")
def shadows(situation: Situation) -> Values:
    packages = situation.machine.packages
    for module, path in packages.shadows if packages else ():
        # A whole folder may be a checkout that is meant to be used.
        is_vital = path.endswith(".py") and module in ("vllm", *_IMPORTED_AT_ONCE)
        yield {"subject": module, "module": module, "file": path, "is_vital": is_vital}


def _declared(packages: Packages, situation: Situation) -> Iterator[tuple[str, str]]:
    """By the installed vLLM's metadata; for a paste, by the release table."""
    for requirement in _parsed(packages):
        yield canonical(requirement.name), str(requirement.specifier)
    is_default = situation.release.is_listed and other_build(situation) is None
    for name in packages.versions if not packages.requirements else ():
        own = requirement_of(situation.release, name)
        # Other builds pin other versions of all that is compiled.
        if own and (is_default or name == "transformers") and name not in TIED_TO_TORCH[3:]:
            yield name, own.declared


def _parsed(packages: Packages) -> Iterator["Requirement"]:
    from packaging.requirements import Requirement

    python = packages.python_version or "3.12"
    markers = {"extra": "", "python_version": python, "python_full_version": f"{python}.0"}
    for line in packages.requirements:
        with suppress(ValueError):
            requirement = Requirement(line)
            if requirement.marker is None or requirement.marker.evaluate(markers):
                yield requirement
