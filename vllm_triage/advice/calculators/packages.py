"""Which packages a release needs, and which package a failure is about."""

import re
import shlex

from vllm_triage.advice.builds import other_build
from vllm_triage.advice.calculators import Computed, calculator
from vllm_triage.advice.calculators.skew import packages_on
from vllm_triage.advice.ranges import stated_ranges
from vllm_triage.knowledge.distributions import TIED_TO_TORCH, TORCH_FAMILY, is_known, pip_name
from vllm_triage.knowledge.release_table import pairs
from vllm_triage.knowledge.releases import Release, all_releases
from vllm_triage.knowledge.requirements import (
    as_released,
    is_dependency,
    joined,
    overlap,
    requirement_of,
)
from vllm_triage.library.situation import Situation
from vllm_triage.parse.package_names import canonical

# outlines still asks for it by this name, under which the package is no longer published.
_DELISTED = "pyairports"
_DEBIAN_PACKAGES = {
    "libGL": "libgl1",
    "libglib-2.0": "libglib2.0-0",
    "libgomp": "libgomp1",
    "libgthread-2.0": "libglib2.0-0",
    "libibverbs": "libibverbs1",
    "libnuma": "libnuma1",
    "libsndfile": "libsndfile1",
    "libxcb": "libxcb1",
}
_REQUIREMENT = r"[A-Za-z][\w.-]{0,60}(?:\[[\w,-]{1,40}\])?(?:[<>=]=\d[\w.]{0,20})?"
_LONGEST_ERROR = 160


@calculator(
    "vllm_install",
    "torch_pin",
    "torch_family",
    "cuda_pin",
    "transformers_pin",
    "torch_is_pinned",
    "transformers_fits",
)
def pins(situation: Situation) -> Computed:
    """What the log's release was built with. A development build's pins are not known."""
    release, build = situation.release, other_build(situation)
    if build:
        install = f"by the {build.name} steps of its installation guide"
    elif release.is_any_listed or (
        release.known and not (release.prerelease or release.from_source)
    ):
        install = f"by running `pip install vllm=={release.name}`"
    else:
        install = "by running `pip install vllm`"
    values: dict[str, str | bool] = {"vllm_install": install}
    if transformers := requirement_of(release, "transformers"):
        values["transformers_pin"] = str(transformers)
        if installed_version := situation.get("transformers_version"):
            values["transformers_fits"] = overlap(transformers.dated, f"=={installed_version}")
    if release.is_published and build is None and requirement_of(release, "torch"):
        family = filter(None, (requirement_of(release, name) for name in TORCH_FAMILY))
        installed = str(situation.get("torch_version")).partition("+")[0]
        values |= {
            "torch_pin": release.torch,
            "torch_family": " ".join(shlex.quote(str(member)) for member in family),
            "cuda_pin": release.cuda,
            "torch_is_pinned": installed == release.torch,
        }
    return values


@calculator("transformers_5", "first_with_transformers_5")
def transformers_5(situation: Situation) -> Computed:
    """The transformers 5 that the release accepts, or else the first release that accepts one."""
    own = requirement_of(situation.release, "transformers")
    if own and overlap(own.dated, ">=5"):
        return {"transformers_5": f"transformers{joined(own.dated, '>=5')}"}
    first = first_accepting("transformers", ">=5")
    return {"first_with_transformers_5": first.name if first else None}


def first_accepting(package: str, wanted: str, after: Release | None = None) -> Release | None:
    for release in all_releases():
        own = requirement_of(release, package)
        if own and overlap(own.dated, wanted) and not (after and release.number <= after.number):
            return release
    return None


@calculator("distribution", "requirement", "tied_to_torch", needs=("dependency",))
def distribution(situation: Situation) -> Computed:
    """The name under which pip knows the module `dependency`, and what to ask pip for."""
    module, release = str(situation.get("dependency")), situation.release
    name = pip_name(module)
    if name is None:
        return {"distribution": module}
    is_default = release.is_published and other_build(situation) is None
    if name in TIED_TO_TORCH and not (is_default and requirement_of(release, "torch")):
        return {"distribution": name, "tied_to_torch": True}
    own = as_released(release, name) if is_default else None
    words = [str(own or name)]
    if name in TIED_TO_TORCH and not own:
        words.append(f"torch=={release.torch}")
    return {"distribution": name, "requirement": shlex.join(words)}


@calculator(
    "stated_package", "stated_versions", "stated_requirement", "stated_conflicts", "stated_release"
)
def stated_range(situation: Situation) -> Computed | None:
    """The versions of a known package that the error asks for.

    `stated_conflicts` is vLLM's own range where that excludes them, and `stated_release` is then
    the first later release that accepts them.
    """
    for word, wanted in stated_ranges(situation.message):
        name = pip_name(word) or pip_name(word.lower()) or canonical(word)
        if is_known(name) or is_dependency(name):
            return _stated(name, wanted, situation) if "[" not in name else None
    return None


def _stated(name: str, wanted: str, situation: Situation) -> Computed:
    values = {"stated_package": name, "stated_versions": f"{name}{wanted}"}
    release, is_tied = situation.release, name in TIED_TO_TORCH
    if is_tied:
        own = None if other_build(situation) else requirement_of(release, name)
    else:
        own = as_released(release, name)
    if own is None and is_tied:
        # Any version but the one that vLLM was built with would break it.
        return values
    if own and not overlap(own.declared, wanted):
        later = first_accepting(name, wanted, after=release)
        return values | {
            "stated_requirement": shlex.quote(f"{name}{wanted}"),
            "stated_conflicts": f"{name}{own.declared}",
            "stated_release": later.name if later else None,
        }
    if own and overlap(own.dated, wanted):
        wanted = joined(wanted, own.dated)
    elif own:
        # Newer than anything this release has seen, so go no further than the error demands.
        oldest = re.search(r">=?(\d+)(?:\.(\d+))?", wanted)
        ceiling = f"<{oldest[1]}.{int(oldest[2] or 0) + 1}" if oldest else ""
        wanted = joined(
            wanted, own.declared, ceiling if overlap(own.declared, wanted, ceiling) else ""
        )
    return values | {"stated_requirement": shlex.quote(f"{name}{wanted}")}


@calculator("flashinfer_version", "flashinfer_has_cubin", "cubin_install", "jit_cache_install")
def flashinfer_kernels(situation: Situation) -> Computed | None:
    """How the release's own image installs FlashInfer's prebuilt kernels."""
    release = situation.release
    version = next(iter(pairs("flashinfer", release.listed)), None)
    if not (version and release.is_listed) or other_build(situation):
        return None
    sources = pairs("kernel_sources", release.listed)
    values: dict[str, str | bool] = {
        "flashinfer_version": version,
        "flashinfer_has_cubin": bool(sources),
    }
    if "download-kernels" in sources:
        return values | dict.fromkeys(
            ("cubin_install", "jit_cache_install"), "vllm download-kernels"
        )
    if (index := sources.get("flashinfer-cubin")) is not None:
        values["cubin_install"] = f"pip install flashinfer-cubin=={version} {index}".strip()
    if index := sources.get("flashinfer-jit-cache"):
        # There is an index for each CUDA version.
        shown = re.search(
            r"\+cu(\d{3})\b", f"{situation.get('torch_version')} {situation.get('version')}"
        )
        cuda = shown[1] if shown else release.cuda.replace(".", "")
        values["jit_cache_install"] = f"pip install flashinfer-jit-cache=={version} {index}{cuda}"
    return values


@calculator("distribution")
def library_owner(situation: Situation) -> Computed | None:
    """The package that holds the shared library with the undefined symbol."""
    found = re.search(r"-packages/(\w{1,60})[\w./+-]{0,200}: undefined symbol", situation.message)
    return {"distribution": pip_name(found[1]) or found[1]} if found else None


@calculator("requirement")
def named_requirement(situation: Situation) -> Computed | None:
    """What a message such as "Please install it with `pip install timm`" asks for."""
    found = (
        re.search(rf"`(?:uv )?pip install ((?:'?{_REQUIREMENT}'? ?){{1,6}})`", situation.message)
        or re.search(rf"pip install '?({_REQUIREMENT})(?![\w+:/])", situation.message)
        or re.search(r"Please install (vllm\[[\w-]{1,30}\])", situation.message)
    )
    if found is None or _DELISTED in found[1]:
        return None
    return {"requirement": shlex.join(word.strip("'").rstrip(".") for word in found[1].split())}


@calculator("system_package", needs=("library",))
def system_package(situation: Situation) -> Computed | None:
    package = _DEBIAN_PACKAGES.get(str(situation.get("library")).partition(".so")[0])
    return {"system_package": package} if package else None


@calculator("importer")
def importer(situation: Situation) -> Computed | None:
    """The installed package of the innermost frame, unless that is the user's own code."""
    packages = packages_on(situation)
    return {"importer": packages[0]} if packages else None


@calculator("python_minor")
def python_minor(situation: Situation) -> Computed | None:
    """Such as 3.12, which names the package with Python's headers."""
    evidence = f"python{situation.get('python_version')} {situation.message} {situation.frames}"
    found = re.search(r"python(3\.\d\d?)", evidence)
    return {"python_minor": found[1]} if found else None


@calculator("flashinfer", "kernel", "compiler_error")
def jit_build(situation: Situation) -> Computed:
    """Whose kernel a run-time build was for, and the first thing that the compiler objected to."""
    evidence = f"{situation.frames}\n{situation.message}"
    values: dict[str, str | bool] = {"flashinfer": "flashinfer/" in evidence}
    if re.search(r"flashinfer/sampling\.py|cached_ops/sampling|flashinfer_sample", evidence):
        values["kernel"] = "sampler"
    elif re.search(r"backends/flashinfer\.py|cached_ops/batch_(?:prefill|decode)", evidence):
        values["kernel"] = "attention"
    if error := _first_compiler_error(situation.message):
        values["compiler_error"] = f"`{error}`."
    return values


def _first_compiler_error(message: str) -> str | None:
    found = re.search(
        r"(?<![\w.+-])[\w.+-]{1,80}(?:\(\d{1,7}\)|(?::\d{1,7}){1,2}): (?:fatal )?error: "
        r"|(?:nvcc|ptxas) fatal ?: ",
        message,
    )
    if found is None:
        return None
    # The message's lines are joined, so the error ends where a path, a caret or ninja begins.
    rest = message[found.end() : found.end() + _LONGEST_ERROR]
    reason = re.split(r" (?:/|\^|\d+ \||\d+ errors? |ninja: |\[\d+/|compilation term)", rest)[0]
    return f"{found[0]}{reason}".replace("`", "'")
