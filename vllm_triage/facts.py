"""What can be known about a run. Each fact has a type, and each value knows where it came from."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from vllm_triage.model import LoggedField, logged_fields

Value = str | int | float | bool
T = TypeVar("T", bound=Value)
# log: one of vLLM's lines. paste: text beside the log. launch: the user's flags.
# machine: a probe. inferred: worked out from other facts, or a release's default.
FactSource = Literal["log", "paste", "launch", "machine", "inferred"]

DEFAULT_PORT = 8000
_LONGEST_TEXT = 300


@dataclass(frozen=True, slots=True)
class Fact(Generic[T]):
    name: str
    read: Callable[[str], T | None]
    # Set for the facts that signatures may name.
    about: str
    # Which of an earlier and a later value stays.
    keep: Callable[[T, T], T]


class Known(NamedTuple):
    name: str
    value: Any
    source: FactSource


# A pattern's named group sets the fact of that name.
BY_NAME: dict[str, Fact[Any]] = {}


def _first(earlier: T, _later: T) -> T:
    return earlier


def _latest(_earlier: T, later: T) -> T:
    return later


def _fact(
    name: str, read: Callable[[str], T | None], about: str = "", keep: Callable[[T, T], T] = _first
) -> Fact[T]:
    if name in BY_NAME:
        raise ValueError(f"there is a fact `{name}` already; choose another name")
    BY_NAME[name] = fact = Fact(name, read, about, keep)
    return fact


def _text(text: str) -> str | None:
    return text[:_LONGEST_TEXT] or None


def _words(text: str) -> str | None:
    return _text(text.replace("_", " "))


def _switch(_text: str) -> bool:
    return True


def _number(text: str) -> float | None:
    is_number = re.fullmatch(r"-?[\d,]{0,15}\.?\d{1,15}", text)
    return float(text.replace(",", "")) if is_number else None


def _count(text: str) -> int | None:
    number = _number(text)
    return int(number) if number is not None and number > 0 else None


def _without_dot(text: str) -> int | None:
    return _count(text.replace(".", ""))


def _of_field(field: LoggedField) -> Fact[Any]:
    readers: dict[object, Callable[[str], Any]] = {
        float | None: _number,
        int | None: _count,
        str | None: _text,
        bool | None: _switch,
    }
    if field.annotation not in readers or not field.description:
        raise TypeError(f"`{field.name}` needs a description, and a type such as `float | None`")
    if f"(?P<{field.name}>" not in field.line.pattern:
        raise ValueError(f"the pattern of `{field.name}` needs a group `(?P<{field.name}>...)`")
    return _fact(field.name, readers[field.annotation], field.description)


# fmt: off
VERSION = _fact("version", _text, "the vLLM release; if the log shows none, comparisons take the one that its frames point to, else the newest")
MODEL = _fact("model", _text, "the model's name or path")
ARCHITECTURE = _fact("architecture", _text, "the model's class, such as `LlamaForCausalLM`")
PHASE = _fact("phase", _text, "the phase in which the failure happened")
ENGINE = _fact("engine", _text, "`V0` or `V1`")
PLATFORM = _fact("platform", _text, "`cuda`, `rocm`, `cpu`, `xpu`, `tpu`, `neuron` or `npu`")
ORCHESTRATOR = _fact("orchestrator", _text, "`docker`, `compose`, `kubernetes`, `slurm` or `systemd`")
OFFLINE = _fact("offline", _switch, "true for a script that calls `LLM()`")
RUST_FRONT_END = _fact("rust_front_end", _switch, "true if the Rust front end answers the requests")
RUST_IS_REQUIRED = _fact("rust_is_required", _switch, "true if the model or a flag needs that front end")
WSL = _fact("wsl", _switch, "true under WSL")
WINDOWS = _fact("windows", _switch, "true on native Windows")
MACOS = _fact("macos", _switch, "true on macOS")
GPU_NAME = _fact("gpu_name", _words, "the GPU's name")
GPU_COUNT = _fact("gpu_count", _count, "GPUs that the launch uses: the product of the parallel sizes")
GPU_TOTAL_GIB = _fact("gpu_total_gib", _number, "one GPU's memory")
CAPABILITY = _fact("capability", _without_dot, "the compute capability without its dot, such as 86")
DRIVER_VERSION = _fact("driver_version", _text, "the NVIDIA driver")
DRIVER_CUDA = _fact("driver_cuda", _text, "the newest CUDA that the driver supports")
TORCH_VERSION = _fact("torch_version", _text, "the installed torch")
PYTHON_VERSION = _fact("python_version", _text, "such as 3.12")
QUANTIZATION = _fact("quantization", _text, "the method as vLLM resolved it")
UNQUANTIZED = _fact("unquantized", _switch, "true if the engine found no quantization method")
DTYPE = _fact("dtype", _text, "the data type as vLLM resolved it, such as `bfloat16`")
KV_CACHE_DTYPE = _fact("kv_cache_dtype", _text, "the KV cache's data type")
ATTENTION_BACKEND = _fact("attention_backend", _text, "the backend that vLLM chose")
ENFORCE_EAGER = _fact("enforce_eager", _switch, "true if CUDA graphs are off")
SPECULATIVE = _fact("speculative", _switch, "true with speculative decoding")
UNCHUNKED = _fact("unchunked", _switch, "true if the engine runs without chunked prefill")
FALLBACK_FLAG = _fact("fallback_flag", _text, "the flag that made vLLM fall back on engine V0")
HYBRID = _fact("hybrid", _switch, "true for a model with Mamba layers")
EXTENSIBLE_KV = _fact("extensible_kv", _switch, "true if the KV cache grows into free memory (0.34 and later)")
MAX_MODEL_LEN = _fact("max_model_len", _count, "the context length in force", _latest)
MAX_NUM_BATCHED_TOKENS = _fact("max_num_batched_tokens", _count, "the batch token budget in force")
TENSOR_PARALLEL_SIZE = _fact("tensor_parallel_size", _count, "the size in force")
PIPELINE_PARALLEL_SIZE = _fact("pipeline_parallel_size", _count, "the size in force")
DATA_PARALLEL_SIZE = _fact("data_parallel_size", _count, "the size in force")
UTILIZATION = _fact("utilization", _number, "`--gpu-memory-utilization`, or the release's default if the launch is known")
CHECKPOINT_GIB = _fact("checkpoint_gib", _number, "the size of the checkpoint on disk")
# The smallest rank decides the cache, and the largest the weights.
WEIGHTS_GIB = _fact("weights_gib", _number, "the weights on one GPU", max)
KV_CACHE_GIB = _fact("kv_cache_gib", _number, "the memory left for the KV cache; it can be negative", min)
OFFLOADED_GIB = _fact("offloaded_gib", _number, "the weights offloaded to the CPU")
KV_CACHE_TOKENS = _fact("kv_cache_tokens", _count, "the tokens that the KV cache holds")
KV_CACHE_BLOCKS = _fact("kv_cache_blocks", _count, "the blocks that the KV cache holds, as engine V0 logs it")
GRAPHS_GIB = _fact("graphs_gib", _number, "the memory that CUDA graphs took")
GRAPH_ESTIMATE_GIB = _fact("graph_estimate_gib", _number, "vLLM's estimate of that memory")
ENDED_BY = _fact("ended_by", _text, "a signal's name, or another reason such as `oom-kill`, as in the report's field of that name")
EXIT_CODE = _fact("exit_code", _count, "how the process ended, if known")
STARTUP_SECONDS = _fact("startup_seconds", _number, "the time from the launch to the failure")
WRAPPED = _fact("wrapped", _switch, "true under `vllm-triage run`, which sees both streams whole")
STDOUT_ONLY = _fact("stdout_only", _switch, "true if the log seems to lack stderr")
STDERR_ONLY = _fact("stderr_only", _switch, "true if the log seems to lack stdout")
PACKAGE = _fact("package", _text, "the package that raised the error")
# From a look at the machine, or from a paste.
TRANSFORMERS_VERSION = _fact("transformers_version", _text, "the installed transformers")
BUILD = _fact("build", _text, "what the installed vLLM and torch are built for: `cuda`, `rocm`, `cpu` or `xpu`")
PLUGINS = _fact("plugins", _text, "the installed packages that extend vLLM")
STOCK = _fact("stock", _switch, "true if vLLM is known to have no plugins, as in its official image")
PACKAGES_CHECKED = _fact("packages_checked", _switch, "true if the installed packages were held against vLLM's requirements")
GPUS_PRESENT = _fact("gpus_present", _count, "the GPUs of the machine")
GPUS_VISIBLE = _fact("gpus_visible", _count, "those of them that the launch sees")
GPUS_IDLE = _fact("gpus_idle", _switch, "true if nothing else holds the memory of the launch's GPUs")
MEMORY_LIMIT_GIB = _fact("memory_limit_gib", _number, "the cgroup's limit on host RAM")
OOM_KILLS = _fact("oom_kills", _count, "the processes of the cgroup that the kernel has killed for memory")
SHM_FREE_GIB = _fact("shm_free_gib", _number, "the room in `/dev/shm`")
OPEN_FILES = _fact("open_files", _count, "the limit on open files")
COMPILERS = _fact("compilers", _text, "those of `cc`, `c++`, `nvcc` and `ninja` that are installed, or `none`")
MODEL_FILES_WHOLE = _fact("model_files_whole", _switch, "true if the model's JSON files and weights were found sound")
HUNG = _fact("hung", _switch, "true if `run` saw the start's processes stand still")
# fmt: on

# Steps on the way to the facts above, or to the verdict.
NAMED_PLATFORM = _fact("named_platform", _text)
DEVICE = _fact("device", _text)
# By platform: an error's frames or words that only it has.
PLATFORM_SIGNS = {
    name: _fact(f"signs_of_{name}", _switch)
    for name in ("npu", "hpu", "neuron", "tpu", "rocm", "xpu", "cpu")
}
GPU_TOTAL_MIB = _fact("gpu_total_mib", _number)
FIXED_KV = _fact("fixed_kv", _switch)
# The utilization, less the share that is kept free for CUDA graphs.
SHARE_WITHOUT_GRAPHS = _fact("share_without_graphs", _number)
# Names with spaces between, oldest first: the releases that the frames fit, or else are near to.
LIKELY_RELEASES = _fact("likely_releases", _text)
ERA = _fact("era", _text)
# Frames of `LLM()`, and of the HTTP server.
IN_SCRIPT = _fact("in_script", _switch)
IN_SERVER = _fact("in_server", _switch)
# Frames that only engine V0 has.
IN_V0 = _fact("in_v0", _switch)
HEADLESS = _fact("headless", _switch)
# A headless node that runs workers, but no engine.
WORKERS_ONLY = _fact("workers_only", _switch)
# Older than any release that logs its version.
ANCIENT = _fact("ancient", _switch)
GRAPHS_CAPTURED = _fact("graphs_captured", _switch)
ROUTES_LISTED = _fact("routes_listed", _switch)
BATCH_RUNNER = _fact("batch_runner", _switch)
UVICORN_HEARD = _fact("uvicorn_heard", _switch)
UVICORN_PID = _fact("uvicorn_pid", _count, keep=_latest)
# uvicorn ended of its own accord. On a signal, vLLM mostly cancels it before it can say so.
UVICORN_FINISHED = _fact("uvicorn_finished", _switch)
# It opened its port itself, which that of vLLM's server does only in a few old releases.
UVICORN_BINDS = _fact("uvicorn_binds", _switch)
STOP_SIGNAL = _fact("stop_signal", _text)

# The report's fields that are marked `Logged`.
LOGGED = {field: _of_field(field) for field in logged_fields()}

PUBLIC = {name: fact.about for name, fact in BY_NAME.items() if fact.about}
_PUBLIC_SWITCHES = [name for name in PUBLIC if BY_NAME[name].read is _switch]


class Facts:
    __slots__ = ("_known",)

    def __init__(self, *others: "Facts") -> None:
        """Where several of `others` know a fact, the first one counts."""
        self._known: dict[str, Known] = {}
        for other in reversed(others):
            self._known |= other._known

    def __contains__(self, fact: Fact[Any]) -> bool:
        return fact.name in self._known

    def __iter__(self) -> Iterator[Known]:
        """The public ones."""
        return (self._known[name] for name in PUBLIC if name in self._known)

    def get(self, fact: Fact[T]) -> T | None:
        known = self._known.get(fact.name)
        return known.value if known else None

    def set(self, fact: Fact[T], value: T | None, source: FactSource) -> None:
        """None and false say nothing, and change nothing."""
        if value is not None and value is not False:
            self._known[fact.name] = Known(fact.name, value, source)

    def fill(self, fact: Fact[T], value: T | None, source: FactSource) -> None:
        if fact not in self:
            self.set(fact, value, source)

    def read(self, groups: Mapping[str, str | None], source: FactSource) -> None:
        """Take the named groups of a match."""
        for name, text in groups.items():
            fact = BY_NAME[name]
            if text is not None and (value := fact.read(text)) is not None:
                earlier = self.get(fact)
                self.set(fact, value if earlier is None else fact.keep(earlier, value), source)

    def values(self) -> dict[str, Value]:
        """By name, as signatures see them."""
        return dict.fromkeys(_PUBLIC_SWITCHES, False) | {known.name: known.value for known in self}
