"""Which package does not fit its neighbours, and which releases of vLLM have a module."""

import re
import shlex
from collections.abc import Sequence

from vllm_triage.advice.builds import other_build
from vllm_triage.advice.calculators import Computed, calculator
from vllm_triage.knowledge.distributions import TIED_TO_TORCH, pip_name
from vllm_triage.knowledge.requirements import as_released, is_dependency, requirement_of
from vllm_triage.library.situation import Situation
from vllm_triage.parse.frames import package_of
from vllm_triage.parse.package_names import canonical

# Their frames only carry out an import or a call for someone else.
_GO_BETWEENS = ("importlib", "pydantic", "uvloop")
# Folders that several packages, or models, share.
_NO_PACKAGES = ("transformers_modules", "google", "nvidia", "opentelemetry")
_NAMES_A_PACKAGE = (
    r"No module named '(\w{1,60})\.|cannot import name '\w+' from '(\w{1,60})"
    r"|module '(\w{1,60})[\w.]*' has no attribute"
    r"|-packages/(\w{1,60})[\w./+-]{0,200}: undefined symbol"
    r"|^(pydantic)\.errors\."
)


@calculator("misfit", "misfit_requirement", "misfit_is_required", "tied_to_torch", "its_caller")
def misfit(situation: Situation) -> Computed | None:
    """The package that lacks what is asked of it, or else the one in which the error arose.

    `its_caller` is the package that asked, where vLLM leaves that one's version open.
    """
    named = re.search(_NAMES_A_PACKAGE, situation.message[:2_000])
    packages = [*([named[named.lastindex or 0]] if named else []), *packages_on(situation)]
    if not packages or packages[0].startswith("vllm") or packages[0] in _NO_PACKAGES:
        return None
    name = _distribution(packages[0])
    release, torch = situation.release, str(situation.get("torch_version")).partition("+")[0]
    if name == "torch" and release.is_listed and torch == release.torch:
        return None
    # Where the packages are known, one that does not fit is named with its version.
    if situation.get("packages_checked") and requirement_of(release, name):
        return None
    wanted = _requirement(name, situation)
    values: dict[str, str | bool | None] = {
        "misfit": name,
        "misfit_is_required": is_dependency(name),
        "tied_to_torch": name in TIED_TO_TORCH,
        "misfit_requirement": wanted,
    }
    callers = (p for p in packages_on(situation, passing=("importlib",)) if p != packages[0])
    asker = _distribution(next(callers, "vllm"))
    if asker.startswith("vllm") or asker in TIED_TO_TORCH:
        return values
    if (callers_own := _requirement(asker, situation)) is None:
        return values | {"its_caller": None if asker in _GO_BETWEENS else asker}
    # Either side may have moved. What vLLM does not ask for itself, a third package may pin.
    if named and wanted and requirement_of(release, asker):
        values["misfit_requirement"] = f"{wanted} {callers_own}"
    return values


@calculator("module_since", "module_until", may_use=("module",))
def module_history(situation: Situation) -> Computed | None:
    """The first release that has vLLM's `module`, or the last one if it is gone."""
    try:
        from vllm_triage.knowledge.frame_index import load_index
    except ImportError:
        # Python can be built without zstd.
        return None
    index, path = load_index(), str(situation.get("module")).replace(".", "/")
    found = index.layouts([f"{path}.py", f"{path}/__init__.py"])
    having = {name for _, states in found for _, names in states for name in names}
    ordered = [name for name in index.releases if name in having]
    if not ordered or (situation.release.known and having >= set(situation.release.listed)):
        return None
    if ordered[-1] == index.releases[-1]:
        return {"module_since": ordered[0]}
    return {"module_until": ordered[-1]}


def packages_on(situation: Situation, passing: Sequence[str] = _GO_BETWEENS) -> list[str]:
    """Innermost first, up to the user's own code."""
    packages = []
    for frame in reversed(situation.frames.splitlines()):
        path = frame.partition(" in ")[0]
        if any(name in path for name in passing):
            continue
        if (package := package_of(path)) is None:
            break
        packages.append("protobuf" if "/google/protobuf/" in path else package)
    return packages


def _distribution(module: str) -> str:
    return pip_name(module) or canonical(module)


def _requirement(name: str, situation: Situation) -> str | None:
    if name in TIED_TO_TORCH and other_build(situation):
        return None
    # Only the published wheel is sure to have the torch that brought this one along.
    is_open = name in TIED_TO_TORCH and not situation.release.is_published
    own = (requirement_of if is_open else as_released)(situation.release, name)
    return shlex.quote(str(own)) if own and own.dated else None
