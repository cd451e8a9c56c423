"""The lines that carry facts or mark progress, as one table."""

from typing import Literal, NamedTuple

from vllm_triage.model import Phase, logged_fields

# banner, arguments, engine, platform: the launch's first lines. loaded: ready if it is offline.
# uvicorn: an HTTP server starts, perhaps another program's. batch: a script's progress bar.
# in-use: only an engine that is up logs it. trained: a step of a trainer. hang: the engine waits for its workers.
# warm-up: work on kernels, which follows the cache's set-up but also comes earlier. warm: it is over.
# stop, and uvicorn's http-stop: a shutdown that may also follow a crash. signalled: one that was asked for.
# worker-signal: a worker has got one, from outside or from its engine. aborted: a stop has cut requests short.
# ctrl-c: a terminal's echo of it, which may as well have ended a `tail -f`.
# closing: written as a program exits, however it came to. unreachable: a probe found no server.
# gave-up: the launcher of several API servers has lost a child, and signals the others.
# recovered: a fault-tolerant engine goes on after an error.
# training: a trainer's bar, which says how many steps are left.
# captured: pytest prints a test's output below its traceback.
# driver: a program has begun to use Ray. spawned: a front end has started the process of engine V0.
Mark = Literal[
    "banner", "arguments", "engine", "platform", "loaded", "uvicorn", "ready", "batch", "in-use",
    "warm-up", "warm", "trained", "hang", "stop", "http-stop", "signalled", "ctrl-c", "ended",
    "closing", "unreachable", "gave-up", "driver", "spawned", "recovered", "captured", "training",
    "worker-signal", "aborted",
]  # fmt: skip


class Cue(NamedTuple):
    literal: str
    # Must be found too. Its named groups are facts.
    pattern: str = ""
    phase: Phase | None = None
    mark: Mark | None = None
    server: bool = False
    # The line is vLLM's even without its header.
    vllm: bool = False
    # Only a start-up needs it, or it is in every routine line: it must not wake the reader.
    wakes: bool = True
    # What stands for `literal` once a run is serving, where that is too common in prompts.
    rarer_literal: str = ""
    # An exception's message may hold it too.
    in_errors: bool = False


_VERSION = r"(?P<version>\d[\w.+!-]*\w|dev)"
_GIB = r"-?\d{1,9}(?:\.\d+)?"


def _startup(literal: str, pattern: str = "", phase: Phase | None = None) -> Cue:
    return Cue(literal, pattern, phase, wakes=False)


CUES = (
    Cue("Automatically detected platform", r"platform (?P<named_platform>\w+)", mark="platform"),
    Cue("Started engine process with PID", mark="spawned", wakes=False),
    Cue("Started a local Ray instance", mark="driver"),
    Cue("Connected to Ray cluster", mark="driver"),
    Cue("- Captured ", r"^-+ Captured (?:stdout|stderr|log) (?:call|setup) -", mark="captured", wakes=False),
    Cue("vLLM API server version", f"version {_VERSION}", "config", "banner", True, True),
    Cue("vLLM server version", rf"version {_VERSION}(?:, serving model (?P<model>\S+))?", "config", "banner", True, True),
    Cue("vLLM gRPC server version", f"version {_VERSION}", "config", "banner", True, True),
    Cue("starting managed Python headless", "^starting", "config", "banner", True, True),
    Cue("vLLM batch processing API version", f"version {_VERSION}(?P<batch_runner>)", "config", "banner", vllm=True),
    # The logo's block characters come out in many encodings, so they are not spelled here.
    Cue(" version ", rf"^[^A-Za-z]{{6,}}(?:[^\x00-\x7f]|\?| ) *version {_VERSION}$", "config", "banner", True, rarer_literal="  version "),
    _startup(" model ", r"^[^A-Za-z]{6,}(?:[^\x00-\x7f]|\?| ) *model +(?P<model>\S+)$"),
    Cue("non-default args: ", phase="config", mark="arguments", vllm=True),
    Cue("args: Namespace(", "^args", "config", "arguments", True),
    Cue("LLM engine (v", rf"Initializing an? (?:(?P<engine>V[01]) )?LLM engine \(v{_VERSION}\)", "engine", "engine", vllm=True),
    Cue("LLM engine with config: ", "Initializing an (?P<ancient>)", "engine", "engine", vllm=True),
    Cue("Launching vLLM (v", rf"\(v{_VERSION}\) headless(?P<headless>)(?P<workers_only>)", server=True, vllm=True),
    Cue("in headless mode, ", r"^Launching \d+ data parallel(?P<headless>)", server=True, vllm=True, wakes=False),
    _startup("Frontend selection: ", "frontend=rust (?P<rust_front_end>)(?:mode=required(?P<rust_is_required>))?"),
    _startup("Launching Rust frontend: ", "(?P<rust_front_end>)"),
    # A crash dump repeats the configuration line.
    Cue("LLM engine (v", rf"^(?:Dumping input data for )?(?P<engine>V[01]) LLM engine \(v{_VERSION}\)"),
    Cue("libtorch_hip", "(?P<signs_of_rocm>)"),
    _startup("Resolved architecture: ", r": (?P<architecture>\w+)", "config"),
    _startup("Using max model len", r"len (?P<max_model_len>\d+)", "config"),
    _startup("Chunked prefill is enabled", r"tokens=(?P<max_num_batched_tokens>\d+)"),
    _startup("as WSL is detected", "(?P<wsl>)"),
    _startup("Platform plugin ", r"plugin (?P<named_platform>\w+) is activated"),
    _startup("distributed_init_method=", phase="device"),
    _startup("vLLM is using nccl==", phase="device"),
    _startup("creating a placement group", phase="device"),
    _startup("Device capability ", r"capability (?P<capability>\d+\.\d)"),
    _startup("device_name=", r"device_name=(?P<gpu_name>[\w()-]+?)(?:,|\.json)"),
    _startup("Starting to load model", phase="weights"),
    _startup("Loading model from scratch", phase="weights"),
    Cue("checkpoint shards: ", r"Loading (?:safetensors|pt) checkpoint", "weights", vllm=True, wakes=False),
    _startup("Checkpoint size: ", rf"size: (?P<checkpoint_gib>{_GIB}) GiB"),
    _startup("Total CPU offloaded", rf"parameters: (?P<offloaded_gib>{_GIB})"),
    _startup("Model loading took", rf"took (?P<weights_gib>{_GIB}) ?Gi?B", "profile"),
    _startup("Loading model weights took", rf"took (?P<weights_gib>{_GIB}) ?Gi?B", "profile"),
    _startup("Setting attention block size", "(?P<hybrid>)"),
    _startup("Mamba cache mode is set", "(?P<hybrid>)"),
    _startup("by the V1 Engine", r"(?P<fallback_flag>--[a-z-]{1,60}) is not supported"),
    _startup(" backend", r"^Using (?:AttentionBackendEnum\.)?(?P<attention_backend>[A-Z_]{5,}|Flash ?Attention|XFormers|FlashInfer|Triton)(?: attention| Attention)? backend(?:\.| out of| on V1)"),
    _startup("Dynamo bytecode transform", phase="profile"),
    # From 0.34 only the last two of these are logged, and only for a cache of fixed size.
    _startup("Profiling CUDA graph memory", phase="graph-estimate"),
    _startup("Estimated CUDA graph memory", rf"memory: (?P<graph_estimate_gib>{_GIB}) GiB"),
    _startup("CUDA graph memory profiling is enabled", r"utilization=(?P<utilization>[\d.]+) is equivalent to --gpu-memory-utilization=(?P<share_without_graphs>[\d.]+)(?P<fixed_kv>)"),
    _startup("CUDA graph pool memory: ", rf"(?P<graph_estimate_gib>{_GIB}) GiB \(estimated\)(?P<fixed_kv>)"),
    _startup("total_gpu_memory (", rf"total_gpu_memory \((?P<gpu_total_gib>{_GIB})GiB\) x gpu_memory_utilization \((?P<utilization>[\d.]+)\)"),
    _startup("Memory profiling results: ", rf"total_gpu_memory=(?P<gpu_total_gib>{_GIB})GiB .*kv_cache_size=(?P<kv_cache_gib>{_GIB})GiB gpu_memory_utilization=(?P<utilization>[\d.]+)", "kv-cache"),
    _startup("reserved for KV Cache is", rf"Cache is (?P<kv_cache_gib>{_GIB})GiB", "kv-cache"),
    Cue("Free memory on device", rf"/(?P<gpu_total_gib>{_GIB}) GiB\) on startup", wakes=False, in_errors=True),
    _startup("Available KV cache memory", rf"memory: (?P<kv_cache_gib>{_GIB}) GiB", "kv-cache"),
    _startup("for KV cache on node", rf"\((?P<kv_cache_gib>{_GIB})/", "kv-cache"),
    _startup("KV cache size: ", r"size: (?P<kv_cache_tokens>[\d,]+) tokens", "kv-cache"),
    _startup("U blocks: ", r"# (?:(?:GPU|cuda|rocm) blocks: (?P<kv_cache_blocks>\d+)|\w+ blocks)", "kv-cache"),
    *(_startup(field.line.literal, field.line.pattern) for field in logged_fields()),
    _startup("Disabling the extensible KV cache", "(?P<fixed_kv>)"),
    _startup("Extensible KV cache off:", "(?P<fixed_kv>)"),
    _startup("extensible KV cache; turning it off", "(?P<fixed_kv>)"),
    _startup("CUDA graph memory profiling is disabled", "(?P<fixed_kv>)"),
    Cue("Capturing CUDA graph", phase="capture", vllm=True, wakes=False),
    _startup("Capturing the model for CUDA", phase="capture"),
    _startup("Capturing cudagraphs for decoding", phase="capture"),
    Cue("arming up", mark="warm-up", wakes=False),
    Cue("armup", r"^(?!init engine)", mark="warm-up", wakes=False),
    Cue("utotun", mark="warm-up", wakes=False),
    Cue("Graph capturing finished", rf"secs(?P<graphs_captured>)(?:, took (?P<graphs_gib>{_GIB}) GiB)?", mark="warm", wakes=False),
    Cue("init engine (profile", r"took \d", phase="http", mark="loaded", vllm=True, wakes=False),
    Cue("Supported tasks: ", phase="http", mark="loaded", wakes=False),
    Cue("Supported_tasks: ", phase="http", mark="loaded", wakes=False),
    Cue("Starting vLLM ", r"server (?:\d+ )?on ", "http", server=True, wakes=False),
    Cue("Available routes are", "(?P<routes_listed>)", "http", server=True),
    Cue("Started server process", r"process(?P<uvicorn_heard>)(?: \[(?P<uvicorn_pid>\d+))?", mark="uvicorn"),
    Cue("Waiting for application startup", "(?P<uvicorn_heard>)", wakes=False),
    Cue("Application startup complete", "(?P<uvicorn_heard>)", mark="ready"),
    Cue("Uvicorn running on ", "on (?!socket)(?P<uvicorn_binds>)"),
    Cue("OpenAI server", r"starting OpenAI server|server is ready to accept", mark="ready"),
    Cue("vLLM gRPC server started on", mark="ready", server=True, vllm=True),
    Cue("Processed prompts", r"Processed prompts: +\d", mark="batch", vllm=True),
    Cue("Running batch: ", r"^Running batch: +\d+% Completed", mark="batch"),
    Cue("Reading batch from ", "^Reading", mark="in-use", wakes=False),
    Cue("Adding requests: ", r"^Adding requests: +\d+%\|", mark="batch"),
    Cue("Rendering prompts: ", r"^Rendering prompts: +\d+%\|", mark="batch"),
    Cue("Rendering conversations: ", r"^Rendering conversations: +\d+%\|", mark="batch"),
    Cue("seconds to fall asleep", mark="in-use", wakes=False),
    Cue("Executor is already sleeping", mark="in-use", wakes=False),
    Cue("Executor is not sleeping", mark="in-use", wakes=False),
    Cue("Successfully reset prefix cache", mark="in-use", wakes=False),
    Cue(" is preempted by ", "^Sequence group ", mark="in-use", wakes=False),
    Cue("JIT compilation during inference", mark="in-use", wakes=False),
    Cue("fields were present in the request", mark="in-use", wakes=False),
    Cue("{'loss': ", r"'(?:rewards?|completions?)[/_']", mark="trained"),
    Cue("step:", r"^step:\d+ - \w+[/-]", mark="trained"),
    Cue("Training Progress: ", r"Progress: +\d+%\|.*\| [1-9]\d*/", mark="trained"),
    Cue("Training Progress: ", mark="training"),
    # Before 0.11 an idle worker logs this too, with "second".
    Cue("No available shared memory broadcast", r"found in \d+ seconds", mark="hang"),
    Cue("hutting down FastAPI HTTP server", mark="signalled"),
    Cue("Exception occurred while running API servers", mark="gave-up", vllm=True),
    Cue(" exited DP Servers", r"DPSupervisor found \d", mark="gave-up", vllm=True),
    Cue(" status -> HEALTHY", r"^\[FT\] Engine", mark="recovered"),
    Cue("^C", r"(?:^|\])\^C", mark="ctrl-c"),
    Cue("API server: shutdown triggered", mark="signalled"),
    Cue("Gracefully stopping http server", mark="signalled"),
    Cue("received shutdown signal (", r"^received shutdown signal \((?:(?P<stop_signal>SIGTERM)|Ctrl-C)\), shutting", mark="signalled"),
    Cue("Shutting down vLLM gRPC server", mark="signalled"),
    Cue("trigger received signal=", r"signal=(?P<stop_signal>SIG[A-Z]+)", mark="stop"),
    Cue("WorkerProc was terminated", "^WorkerProc", mark="worker-signal"),
    Cue("EngineCore: aborting in-flight", r"count=[1-9]", mark="aborted"),
    Cue("Shutdown initiated (", mark="stop"),
    Cue("Shutting down", r"^INFO: +Shutting down$", mark="http-stop"),
    Cue("Parent process exited", "^Parent process exited, terminating", mark="closing"),
    Cue("EngineCore exiting.", r"^EngineCore exiting\.$", mark="closing"),
    Cue("local vLLM worker processes", "^(?:Killing|Terminating) local", mark="closing"),
    Cue("Worker exiting", "^Worker exiting$", mark="closing"),
    Cue("Shutting down Ray distributed", "^Shutting down", mark="closing"),
    Cue("Engine is gracefully shutting", "^Engine is", mark="closing"),
    # Ascend's compiler writes the first. torch_npu writes the second, on stdout, after an uncaught error.
    Cue("main process disappeared", "TBE Subprocess", mark="closing"),
    Cue(") ERR99999 UNKNOWN", r"RankID:-?\d+\)", mark="closing"),
    Cue("to clean up at shutdown", r"resource_tracker: There appear to be \d+ leaked (?:semaphore|shared_memory) ", mark="closing"),
    Cue("called before program exit", r"destroy_process_group\(\) was not", mark="closing"),
    Cue("has NOT been destroyed before", mark="closing"),
    Cue("nanobind: leaked ", r"^nanobind: leaked \d+ instances", mark="closing"),
    # The other ranks write it once the first has gone.
    Cue("TCPStore server has shut down too early", mark="closing"),
    Cue("curl: (7) ", r"^curl: \(7\) Failed to connect to ", mark="unreachable"),
    Cue("Application shutdown complete", mark="ended"),
    Cue("AsyncLLM engine stopped", mark="ended"),
    Cue("Finished server process", r"process(?P<uvicorn_finished>)(?: \[(?P<uvicorn_pid>\d+))?", mark="ended"),
)  # fmt: skip
# What only an exception's message or frames give away.
ERROR_CUES = (
    *(cue for cue in CUES if cue.in_errors),
    Cue("Try increasing `gpu_memory_utilization`", "(?P<fixed_kv>)"),
    Cue("urrent capability", r"Current capability: (?P<capability>\d{2,3})"),
    Cue("has compute capability", r"Your (?P<gpu_name>.{3,60}?) GPU has compute capability (?P<capability>\d+\.\d)"),
    Cue("ython3.", r"[/\\]python(?P<python_version>3\.\d{1,2})[/\\]"),
    Cue('":\\', r'File "[A-Za-z]:\\(?P<windows>)'),
    Cue("\\vllm\\", r"(?P<windows>)"),
    Cue('File "/', r'File "/(?:Users|opt/homebrew)/(?P<macos>)'),
    Cue("_", r"(?:(?:vllm_ascend|torch_npu)[/.]|NPU function error)(?P<signs_of_npu>)"),
    Cue("_", r"(?:vllm_gaudi|habana_frameworks)[/.](?P<signs_of_hpu>)"),
    Cue("neuron", r"(?:vllm_neuron|neuronx)(?P<signs_of_neuron>)"),
    Cue("tpu_", r"tpu_(?:inference|commons|worker)[/.](?P<signs_of_tpu>)"),
    Cue("", r"(?:HIP (?:error|out of memory)|libtorch_hip|/opt/rocm|-packages/aiter/)(?P<signs_of_rocm>)"),
    Cue("", r"(?:vllm_xpu_kernels|xpu_worker\.py|oneCCL: )(?P<signs_of_xpu>)"),
    Cue("cpu_worker", r"(?P<signs_of_cpu>)"),
    Cue("vllm/", r"vllm/(?:worker/(?!worker_base)|core/|engine/multiprocessing/)(?P<in_v0>)"),
    Cue("vllm/entrypoints/llm.py", r"(?P<in_script>)"),
    Cue("vllm/entrypoints/", r"vllm/entrypoints/(?:cli|openai|launchers)/(?P<in_server>)"),
)  # fmt: skip

# Read from the engine's configuration line, which also comes with a crash dump.
ENGINE_CONFIG = {
    "model": r"config: model='([^']+)'",
    "dtype": r", dtype=(?:torch\.)?(\w+)",
    "max_model_len": r"max_seq_len=(\d+)",
    "tensor_parallel_size": r", tensor_parallel_size=(\d+)",
    "pipeline_parallel_size": r"pipeline_parallel_size=(\d+)",
    "data_parallel_size": r"data_parallel_size=(\d+)",
    "quantization": r", quantization=(?!None)([\w-]+)",
    "unquantized": r", quantization=(None)",
    "kv_cache_dtype": r"kv_cache_dtype=(\w+)",
    "device": r"device_config=(\w+)",
    "enforce_eager": r"enforce_eager=(True)",
    "unchunked": r"(?:enable_chunked_prefill|chunked_prefill_enabled)=(False)",
    "speculative": r"speculative_config=(Spec)",
}
