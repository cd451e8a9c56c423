"""Sizes and places for failures of the host's memory and disks."""

import math
import re

from vllm_triage.advice.calculators import Computed, calculator
from vllm_triage.library.situation import Situation

# The first that fits wins: vLLM keeps Triton's and Inductor's files inside its own cache.
_PLACES = (
    (r"torch_compile_cache|\.cache/vllm", "vLLM's compile cache", "VLLM_CACHE_ROOT"),
    (r"\.config/vllm", "vLLM's settings folder", "VLLM_CONFIG_ROOT"),
    (r"torchinductor|_inductor/runtime/cache_dir", "Inductor's cache", "TORCHINDUCTOR_CACHE_DIR"),
    (r"\.triton|triton/runtime/cache", "Triton's cache", "TRITON_CACHE_DIR"),
    (r"\.cache/flashinfer|flashinfer/jit", "FlashInfer's cache", "FLASHINFER_WORKSPACE_BASE"),
    (r"huggingface|models--", "the Hugging Face cache", "HF_HOME"),
    (r"prometheus_client/mmap_dict", "the folder for metrics", "PROMETHEUS_MULTIPROC_DIR"),
    (r"['\s]/tmp/|/tempfile\.py", "the temporary folder", "TMPDIR"),
)
_FRAMES_NEAR_THE_ERROR = 4
_WRITES = r"""in (?:makedirs|mkdir)\b|open\(.*['"][wa]\+?b?['"]"""


@calculator("shm_gib", may_use=("required_mib",))
def shm_size(situation: Situation) -> Computed:
    """The refused buffer, and 1 GiB a GPU for the other queues and NCCL, which come next."""
    refused_gib = (situation.number("required_mib") or 0) / 1024
    return {"shm_gib": max(2, math.ceil(refused_gib + (situation.number("gpu_count") or 1)))}


@calculator("request_gib", needs=("bytes",))
def request_size(situation: Situation) -> Computed | None:
    """A refused allocation, unless it is too small to print."""
    gib = (situation.number("bytes") or 0) / 2**30
    return {"request_gib": gib} if gib >= 0.01 else None


@calculator("place", "variable")
def written_place(situation: Situation) -> Computed | None:
    """Where a write failed, and the variable that moves it. The error's own path beats frames."""
    innermost = "\n".join(situation.frames.splitlines()[-_FRAMES_NEAR_THE_ERROR:])
    for evidence in (situation.message, innermost):
        for pattern, place, variable in _PLACES:
            if re.search(pattern, evidence):
                return {"place": place, "variable": variable}
    return None


@calculator("missing_path", "place", "variable")
def missing_path(situation: Situation) -> Computed | None:
    """A path outside the installed packages, and its variable if vLLM meant to write there."""
    found = re.search(r"No such file or directory: '(/[^'`]{1,200})'", situation.message[:2_000])
    if found is None or "-packages/" in found[1]:
        return None
    was_written = re.search(_WRITES, situation.frames.rpartition("\n")[2])
    return {"missing_path": found[1], **((was_written and written_place(situation)) or {})}
