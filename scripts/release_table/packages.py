"""What a release is built with, what it requires, and where its FlashInfer kernels come from."""

import re
from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from release_table.source import Entry, Source

DOCKERFILE = r"(docker/)?Dockerfile"
_MACHINE = {
    "platform_machine": "x86_64",
    "platform_system": "Linux",
    "sys_platform": "linux",
    "python_version": "3.12",
    "python_full_version": "3.12.0",
}


def first(pattern: str, *texts: str) -> str | None:
    found = re.search(pattern, "\n".join(texts), re.MULTILINE)
    return found[1] if found else None


def facts_of(source: Source) -> dict[str, object]:
    """None where the archive does not say, as a wheel does not for the GPU architectures."""
    build = [source.files["vllm/envs.py"], source.files.get("setup.py", "")]
    oldest_gpu = first(r"^ARG torch_cuda_arch_list=['\"](\d+\.\d)", source.text(DOCKERFILE))
    utilization = source.value(source.fields("EngineArgs")["gpu_memory_utilization"].value)
    return {
        # Without a default, the KV cache may grow into all free memory.
        "utilization": 1.0 if utilization is None else utilization,
        "torch": first(r"^Requires-Dist: torch ?==([\d.]+)", source.metadata),
        "cuda": first(r'MAIN_CUDA_VERSION(?:: str)? = "([\d.]+)"', *build),
        "python": first(r"^Requires-Python: (.+)", source.metadata),
        "capability": int(oldest_gpu.replace(".", "")) if oldest_gpu else None,
    }


def requirements_of(source: Source) -> Iterator[Entry]:
    declared: dict[str, tuple[str, Requirement]] = {}
    for line in re.findall(r"^Requires-Dist: (.+)", source.metadata, re.MULTILINE):
        requirement, extra = Requirement(line), first(r"""extra == ['"]([\w-]+)""", line)
        if not requirement.marker or requirement.marker.evaluate(_MACHINE | {"extra": extra or ""}):
            section = "extras" if extra else "requirements"
            declared.setdefault(canonicalize_name(requirement.name), (section, requirement))
    for name, (section, requirement) in declared.items():
        extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
        clauses = sorted(map(str, requirement.specifier), key=lambda c: (c[0] != ">", c))
        yield section, f"{name} {extras}{','.join(clauses)}".strip()


def flashinfer_of(source: Source) -> Iterator[Entry]:
    docker = re.sub(r"(?m)^\s*#.*", "", source.text(DOCKERFILE))
    cuda = source.files.get("requirements/cuda.txt", "")
    version = first(r"^Requires-Dist: flashinfer.python==([\w.]+)", source.metadata) or first(
        r'(?:FLASHINFER_GIT_REF="v|flashinfer(?:_python)?-)(\d[\w.]+)', docker
    )
    if version:
        yield "flashinfer", version
    if index := first(r"flashinfer-jit-cache==\S+ \\\s+(--[\w-]+ https://\S+/cu)\$", docker):
        yield "kernel_sources", f"flashinfer-jit-cache {index}"
    if "flashinfer-cubin==" in docker + cuda:
        index = first(r"^(--extra-index-url https://flashinfer\S+)", cuda) or ""
        yield "kernel_sources", f"flashinfer-cubin {index}".strip()
    if "vllm/entrypoints/cli/download_kernels.py" in source.files:
        yield "kernel_sources", "download-kernels"
