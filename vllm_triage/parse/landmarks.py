"""The places in vLLM's code that say when an error happened, in which process, and how it ends."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from vllm_triage.model import Phase, Reach
from vllm_triage.parse.frames import Frame
from vllm_triage.parse.roles import Role


class Landmark(NamedTuple):
    # Names of functions, or "" for any.
    functions: str
    # A pattern for the frame's path. Without one, the frame must be vLLM's.
    path: str = ""
    phase: Phase | None = None
    reach: Reach | None = None
    role: Role | None = None
    builds_engine: bool = False
    # Only rows that a start-up passes through too gave the phase.
    is_guess: bool = False


_ANYWHERE = "."
_WORKER_LOOPS = "worker_busy_loop _execute_worker_rpc _run_worker_process"
_ENGINES = r"vllm/(?:v1/)?engine/"
_LLM = r"vllm/entrypoints/(?:llm|\w+/offline)\.py"
_ADDS_PROMPTS = (
    "_validate_and_add_requests _add_request _render_and_add_requests _add_completion_requests"
    " _add_chat_requests _preprocess_cmpl _preprocess_chat"
)
_STEPS_OF_A_BATCH = (
    "allocate_slots get_computed_blocks cache_blocks get_new_blocks free_blocks _schedule_running"
    " _schedule_prefills _update_states _prepare_inputs _execute_mm_encoder _process_model_outputs"
    " make_request_output decode_sequence_inplace take_draft_token_ids grammar_bitmask"
    " propose_draft_token_ids"
)
_ASYNC_CLIENT = r"vllm/(?:v1/)?engine/(?:async_llm\w*|multiprocessing/client)\.py"
_HOLDS_ENGINES_SOCKETS = r"vllm/.*(?:engine/core_client|(?:multiprocessing|rpc)/client)\.py"
_SERVER_CODE = (
    r"/(?:starlette|fastapi)/|vllm/(?:tool_parsers/|parser/|reasoning/"
    r"|entrypoints/.*(?:serving|api_router|protocol|parser|middleware))"
)
# A script's prompts pass through it too.
_PROMPT_CODE = r"vllm/(?:entrypoints/.*chat_utils|renderers/|connections\.py|multimodal/media/)"

# fmt: off
# The V0 engine takes requests in its loop, and hands back each error that it catches.
_TAKES_A_REQUEST = Landmark("add_request_async _handle_process_request", phase="serving", reach="request")
_SCRIPTS_CALL = Landmark("generate chat encode embed classify score reward beam_search collective_rpc", _LLM, "serving")
_AWAITS_THE_ENGINE = Landmark("generate encode generator _process_request", rf"{_ASYNC_CLIENT}|vllm/entrypoints/openai/rpc/client\.py")
_GENERATING = (
    _AWAITS_THE_ENGINE,
    Landmark("create_chat_completion create_completion create_embedding"),
    Landmark("execute_model execute_model_async execute_worker"),
)
# Each column is decided by the first row that is on the stack: an outer step calls inner ones that
# other phases use too.
_DECISIVE = (
    Landmark("worker_main", _ANYWHERE, reach="process", role="worker"),
    Landmark("run_engine_core run_mp_engine", _ANYWHERE, reach="process", role="engine"),
    Landmark("run_batch", reach="process"),
    Landmark(_WORKER_LOOPS, _ANYWHERE, role="worker"),
    Landmark("spawn_main _bootstrap", r"multiprocessing/", reach="process", role="guest"),
    Landmark("run_engine_loop _log_task_completion", phase="serving", reach="loop"),
    _TAKES_A_REQUEST,
    Landmark("run_busy_loop _process_input_queue _process_engine_step step_async step_with_batch_queue engine_step _run_engine _run_tiling_engine", phase="serving", reach="loop"),
    # A chat's stream has a `step` too, and so has the balancer of experts, which a start profiles.
    Landmark("step", _ENGINES, "serving", "loop"),
    Landmark("output_handler _run_output_handler execute_dummy_batch", phase="serving", reach="loop"),
    # Each is a part of the step that runs in a task or thread of its own, while the step waits.
    Landmark("start_worker_execution_loop _start_worker_execution_loop _ubatch_thread", phase="serving", reach="loop"),
    # Without these, the front end hears no result. They also run, and fail, as a start is given up.
    Landmark("run_output_handler_loop process_outputs_socket run_proxy run_server_loop run_engine_stats_update_task", reach="loop"),
    # Nor does engine V0 hear its workers without this thread.
    Landmark("run", r"vllm/executor/multiproc_worker_utils\.py", reach="loop"),
    # It raises the error that the engine died of, or a worker's loss.
    Landmark("check_health", _ENGINES, "serving", "loop"),
    # Of what a client sends, the engine catches only the errors of calls.
    Landmark("add_request abort_requests", r"vllm/v1/engine/core\.py", "serving", "loop"),
    Landmark("sleep wake_up _handle_client_request _invoke_utility_method", phase="serving", reach="call"),
    Landmark("create_chat_completion create_completion preprocess_add_request", phase="serving", reach="request"),
    Landmark("run_asgi extract_tool_calls extract_tool_calls_streaming", _ANYWHERE, phase="serving", reach="request"),
    _SCRIPTS_CALL,
    Landmark("apply_model enqueue enqueue_chat wait_for_completion reset_prefix_cache start_profile stop_profile get_metrics", _LLM, "serving"),
    Landmark(_ADDS_PROMPTS, _LLM, "serving", "logged"),
    Landmark("process_input_sockets process_input_socket process_output_sockets process_output_socket", phase="serving", role="engine"),
    Landmark("async_output_busy_loop", phase="serving", role="worker"),
    Landmark("profile_cudagraph_memory _init_minimal_kv_cache_for_profiling", phase="graph-estimate", builds_engine=True),
    Landmark("compile_or_warm_up_model capture_model _capture_ubatch_thread kernel_warmup warmup_kernels _warm_up_model extend_kv_cache", phase="capture", builds_engine=True),
    Landmark("determine_available_memory determine_num_available_blocks profile_run", phase="profile", builds_engine=True),
    Landmark("check_enough_kv_cache_memory _check_enough_kv_cache_memory get_kv_cache_configs get_kv_cache_config", phase="kv-cache", builds_engine=True),
    Landmark("initialize_from_config initialize_kv_cache initialize_cache _init_cache_engine", phase="kv-cache", builds_engine=True),
    Landmark("load_model create_weights", phase="weights", builds_engine=True),
    # A trainer has built its engine before it begins to train.
    Landmark("fit _inner_training_loop", r"/(?:ray_trainer|transformers/trainer)\.py", "serving"),
    # A trainer calls these on a running engine too.
    Landmark("load_weights process_weights_after_loading", phase="weights"),
    Landmark("init_device init_worker_distributed_environment initialize_ray_cluster", phase="device", builds_engine=True),
    Landmark("build_app init_app_state serve_http", phase="http"),
    # Ray Serve asks this of a replica that is still starting.
    Landmark("check_ready", r"ray/serve/", phase="http"),
    Landmark("from_cli_args create_engine_config create_model_config create_server_socket setup_server validate_parsed_serve_args", phase="config", builds_engine=True),
    Landmark("from_engine_args from_vllm_config _init_executor _initialize_kv_caches wait_for_engine_startup", builds_engine=True),
    Landmark("__init__ init", r"vllm/(?:entrypoints/llm|(?:v1/)?engine/(?:core|\w*llm|multiprocessing/engine)\w*)\.py", builds_engine=True),
    # An app that embeds the engine opens its port.
    Landmark("server_bind create_server start_server", r"/(?:socketserver|asyncio/base_events|gradio/http_server)\.py", "http"),
)
# A start-up passes through these too, so they count only where nothing above shows one.
_ENGINE_AT_WORK = (
    Landmark("execute_model sample_tokens process_outputs schedule update_from_output", phase="serving", reach="loop"),
    Landmark(_STEPS_OF_A_BATCH, phase="serving", reach="loop"),
    Landmark("run_heartbeat_loop", phase="serving", reach="loop"),
    Landmark("", r"ray/experimental/compiled_dag_ref\.py", "serving", "loop"),
    Landmark("generate encode add_request _process_request", _ASYNC_CLIENT, "serving", "request"),
    Landmark("add_request _add_request process_inputs _validate_model_input _validate_model_inputs", phase="serving"),
    Landmark("add_lora remove_lora reset_prefix_cache update_weights reload_weights", reach="call"),
)
# An engine that dies hands its error to each open request, with the frames that raised it.
_HANDED_TO_A_REQUEST = (
    Landmark("", r"vllm/(?:v1/)?(?:worker/|executor/|core/(?:sched|block_manager)|spec_decode/)", reach="loop"),
)
_IN_A_REQUEST = (Landmark("", f"{_SERVER_CODE}|{_PROMPT_CODE}", "serving", "request"),)
# A worker catches the error of any call, and hands it to its engine.
_IN_A_WORKER = (Landmark(_WORKER_LOOPS, _ANYWHERE, reach="call"),)
# These run the code of requests before there is any.
_APP_START = (
    Landmark("lifespan startup warmup", "-packages/|vllm/"),
    # A request runs in a task of its own, so these are never on its stack.
    Landmark("run_server run_server_worker build_async_engine_client_from_engine_args"),
    Landmark("__init__ init", r"vllm/(?:entrypoints/.*serving|renderers/)"),
)
# fmt: on
_ARGUMENT_SETUP = {"add_cli_args", "make_arg_parser", "parse_args", "cmd_init", "subparser_init"}
_IN_A_CHILD = {"run_engine_core", "worker_main", "_run"}

_MODEL_CODE = (
    r"vllm\w*/(?:v1/)?(?:model_executor|models|attention|worker|executor|core|sample|spec_decode)/"
)
# These log their own errors and go on: at most, a request is recomputed or fails.
_SIDE_WORK = r"vllm/(?:distributed/(?:kv_transfer/|ec_transfer/|kv_events)|v1/(?:kv_offload/|engine/detokenizer))"
_TEARDOWN = ("shutdown", "destroy_model_parallel", "destroy_distributed_environment")
# The engine's step runs in these.
_COMPUTING = ("ray", "torch", "triton", "transformers", "flashinfer", "xformers", "jax")
# These draw bars or send figures from threads of their own, inside the engine's process too.
_OBSERVERS = ("tqdm", "wandb", "opentelemetry", "prometheus_client", "sentry_sdk")
# A stack that begins here is only printed: a line of a `.pth` file, a library that bitsandbytes
# replaces by a stand-in, and the thread in which transformers offers to convert a model.
_GOES_ON_WITHOUT = (
    r"(?:<frozen site>|/site\.py) addpackage$|bitsandbytes/cextension\.py <module>$"
    r"|transformers/safetensors_conversion\.py auto_conversion$"
)
# Unsloth's `fast_generate` is `LLM.generate`.
_CALLS_ENGINE = (
    r"(?i:llm)\w*\.(?:generate|chat|encode|embed|classify|score|beam_search)\("
    r"|\.fast_generate\(|^(?!del ).*\.llm_engine\b"
    r"|\b(?:(?:Sampling|Pooling|BeamSearch|GuidedDecoding|StructuredOutputs)Params|LoRARequest)\("
)
# The part of a trainer, a harness or an installed library that drives its engine.
_DRIVES_ENGINE = (
    r"/(?:verl|trl|openrlhf|lm_eval)/(?:workers|third_party|utils|generation|models|trainer)/"
    r"[\w/]{0,100}vllm(?!_client)|-packages/[\w/]{1,200}/vllm(?:_model)?\.py$"
    r"|/vllm_engine\.py$|/unsloth_zoo/vllm_"
)
# These tell vLLM's code where a fork has renamed its folder, or a reporter has shortened the paths.
_ONLY_VLLMS = {
    *("_run_engine", "_validate_and_add_requests", "_render_and_add_requests"),
    *("_add_completion_requests", "_add_chat_requests", "collective_rpc"),
}
_RAISES_A_DEATH = r"raise [\w.]*(?:EngineDeadError|ENGINE_DEAD_ERROR|dead_error|_errored_with|_format_exception)\b"
_MISUSES_ENGINE = r"'(?:Async)?LLM(?:Engine)?' object has no attribute|\bOpenAIServing\w+\.\w+\(\)"


def tears_down(frames: Sequence[Frame]) -> bool:
    return any(frame.function in _TEARDOWN and frame.is_vllm for frame in frames)


def sets_up_arguments(frames: Sequence[Frame]) -> bool:
    return any(frame.function in _ARGUMENT_SETUP and frame.package == "vllm" for frame in frames)


def runs_model(frames: Sequence[Frame]) -> bool:
    return any(re.search(_MODEL_CODE, frame.path) for frame in frames)


def runs_a_forward_pass(frames: Sequence[Frame]) -> bool:
    """A model's file also holds its processor of images, which the front end runs."""
    return bool(_present([Landmark("forward forward_cuda forward_native", _MODEL_CODE)], frames))


def calls_llm(frames: Sequence[Frame]) -> bool:
    return bool(_present([_SCRIPTS_CALL], frames))


def watches_servers(frames: Sequence[Frame]) -> bool:
    """The launcher of several API servers, or of the Rust front end, waits there."""
    return bool(_present([Landmark("wait_for_completion_or_failure")], frames))


def left_an_event_loop(first: Sequence[Frame], last: Sequence[Frame]) -> bool:
    """For two links. asyncio then cancels every task, and uvicorn logs that of the app's lifespan."""
    runner = Landmark("run run_until_complete", r"(?:uvloop|asyncio)/\w+\.py")
    lifespan = Landmark("lifespan", r"starlette/")
    return bool(_present([runner], first[:1]) and _present([lifespan], last[:1]))


def ends_at_engines_client(frames: Sequence[Frame]) -> bool:
    """An error that engine V0 sends from its own process is raised anew there, without frames."""
    return bool(_present([_AWAITS_THE_ENGINE], frames[-1:]))


def ends_at_engines_socket(frames: Sequence[Frame]) -> bool:
    own = [frame for frame in frames if frame.is_vllm]
    return bool(_present([Landmark("", _HOLDS_ENGINES_SOCKETS)], own[-1:]))


def ends_at_a_pipe(frames: Sequence[Frame]) -> bool:
    return bool(_present([Landmark("", r"multiprocessing/connection\.py$")], frames[-1:]))


def finds_engine_dead(frames: Sequence[Frame]) -> bool:
    """The statement says so, also where the exception's own line is cut off."""
    return any(f.is_vllm and re.match(_RAISES_A_DEATH, f.statement) for f in frames[-1:])


def shows_a_server(frames: Sequence[Frame]) -> bool:
    """A script's calls are synchronous."""
    return any(re.search(_SERVER_CODE, f.path) or "await " in f.statement for f in frames)


def is_side_work(frames: Sequence[Frame]) -> bool:
    """Whether the outermost frame is a connector's, or a library's that never calls vLLM."""
    if not frames or frames[0].function == "<module>":
        return False
    if any(frame.is_vllm for frame in frames):
        return re.search(_SIDE_WORK, frames[0].path) is not None
    package = frames[0].package
    return package is not None and package.partition("_")[0] not in _COMPUTING


def only_observes(frames: Sequence[Frame]) -> bool:
    """A thread that begins in such a library, and never calls vLLM."""
    first = next((frame.package for frame in frames if frame.package), None)
    return first in _OBSERVERS and not any(frame.is_vllm for frame in frames)


def is_shrugged_off(frames: Sequence[Frame], *, is_starting: bool) -> bool:
    """For a whole stack: the code that it begins in is known to go on without the result."""
    first = next((frame for frame in frames if not frame.path.endswith("/threading.py")), None)
    if first is None:
        return False
    # Later on, an observer's error may be all that a hang leaves.
    is_observers = is_starting and first.package in _OBSERVERS and only_observes(frames)
    return is_observers or bool(re.search(_GOES_ON_WITHOUT, f"{first.path} {first.function}"))


def is_scripts_helper(frames: Sequence[Frame]) -> bool:
    """A child that runs only the script's code, as when it tries the programs that a model wrote."""
    is_child = any(frame.path.endswith("/multiprocessing/process.py") for frame in frames)
    if not is_child or any(frame.is_vllm or frame.package in _COMPUTING for frame in frames):
        return False
    has_own_code = any(frame.is_users for frame in frames)
    return has_own_code and read_landmarks(frames).role not in ("engine", "worker")


def calls_engine(frames: Sequence[Frame], error: str, *, has_gap: bool) -> bool:
    """For a stack without vLLM's frames: it failed at the call, or they may have been left out."""
    if not frames:
        return False
    if has_gap and frames[-1].package in _COMPUTING:
        return True
    if any(re.search(_DRIVES_ENGINE, f.path) or f.function in _ONLY_VLLMS for f in frames):
        return True
    if re.search(_MISUSES_ENGINE, error[:1_000]) and not frames[-1].statement.startswith("del "):
        return True
    last = frames if has_gap else frames[-1:]
    return any(re.search(_CALLS_ENGINE, frame.statement[:300]) for frame in last)


def read_landmarks(frames: Sequence[Frame]) -> Landmark:
    """What the whole stack says, as one row."""
    found = _present(_DECISIVE, frames)
    decided = any(row.phase or row.builds_engine for row in found)
    own = [frame for frame in frames if frame.package == "vllm"]
    functions = {frame.function for frame in own}
    if sets_up_arguments(own) or _is_importing(own):
        # A worker imports model code late, so only a short way into vLLM means the first imports.
        found += [] if functions & _IN_A_CHILD else [Landmark("", phase="import")]
    elif not decided:
        starts_app = bool(_present(_APP_START, frames))
        found += _present(
            _ENGINE_AT_WORK if starts_app else _ENGINE_AT_WORK + _IN_A_REQUEST, frames
        )
    found += _present(_IN_A_WORKER, frames)
    if _is_generation_request(found, frames):
        found = _present(_HANDED_TO_A_REQUEST, frames) + found
    return Landmark(
        "",
        phase=next((row.phase for row in found if row.phase), None),
        reach=next((row.reach for row in found if row.reach), None),
        role=next((row.role for row in found if row.role), None),
        builds_engine=any(row.builds_engine for row in found),
        is_guess=not decided,
    )


def _is_importing(own: Sequence[Frame]) -> bool:
    """What a module runs as it is imported may be a function, or the body of a class."""
    if own and own[-1].function in ("<module>", "__getattr__"):
        return True
    modules = (frame for frame in own if frame.function == "<module>")
    return any(frame.statement.startswith(("import ", "from ")) for frame in modules)


def _is_generation_request(found: Sequence[Landmark], frames: Sequence[Frame]) -> bool:
    """Other requests, such as loading an adapter, call a worker outside the engine's step."""
    reach = next((row.reach for row in found if row.reach), None)
    is_refused = _TAKES_A_REQUEST in found
    return reach == "request" and not is_refused and bool(_present(_GENERATING, frames))


def _present(rows: Sequence[Landmark], frames: Sequence[Frame]) -> list[Landmark]:
    by_function: dict[str, list[Frame]] = {}
    for frame in frames:
        by_function.setdefault(frame.function, []).append(frame)

    def is_present(row: Landmark) -> bool:
        names = row.functions.split()
        fitting = [f for name in names for f in by_function.get(name, ())] if names else frames
        return any(re.search(row.path, f.path) if row.path else f.is_vllm for f in fitting)

    return list(filter(is_present, rows))
