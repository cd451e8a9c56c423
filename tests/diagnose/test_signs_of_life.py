"""What only looks like life after a death, and what only looks like a death."""

import pytest

from tests.logs import (
    ANSWERED,
    API,
    ENGINE,
    ENGINE_DEAD,
    NO_CACHE,
    OFFLINE,
    OOM,
    READY,
    SERVING,
    WRAPPER,
    access,
    by_rank,
    cause,
    crash,
    last_run,
    logged,
    raw,
    record,
    stack,
    start,
)

WORKER = "Worker_TP0 pid=90"
ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered"
TIMED_OUT = "TimeoutError: RPC call to execute_model timed out."
GONE = "Engine core proc EngineCore_DP0 died unexpectedly, shutting down client."
ENGINE_GONE = record(None, GONE, "ERROR", "10:05:00")
ASKED = record(API, "Shutting down FastAPI HTTP server.", time="10:00:40")
CANCELLED = "slurmstepd: error: *** JOB 5 ON n1 CANCELLED AT 2026-03-02T15:00:00 ***\n"
MAIN = "/app/run.py <module> main()"
GENERATE = "vllm/entrypoints/llm.py generate"
CHILD = "/usr/lib/python3.12/multiprocessing/process.py _bootstrap"
ENGINE_MAIN = "vllm/v1/engine/core.py run_engine_core"
SHUTDOWN = "vllm/v1/engine/core.py shutdown"


def bar(done):
    return f"Processed prompts: {done:3}%|##| {done}/100 [00:05<00:01, 2.0it/s]\n"


def error_of(process, text, where, time="10:05:00"):
    return record(process, text, "ERROR", time, where)


def outcome(text):
    return last_run(text).outcome


FINISHED = OFFLINE + bar(0) + bar(100)
UNDER_WAY = OFFLINE + bar(0) + bar(40)
INTERRUPTED = stack("KeyboardInterrupt", MAIN, GENERATE)


def test_a_script_that_dies_in_the_middle_of_a_batch_takes_it_along():
    died = stack("OddError: unlucky", MAIN)
    assert cause(UNDER_WAY + died).message == "OddError: unlucky"
    assert outcome(FINISHED + died) == "healthy"
    assert outcome(FINISHED + died + bar(0) + bar(50)) == "healthy"


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (["/app/run.py main out = llm.generate(prompt_token_ids=ids)"], "runtime_crash"),
        (["/app/run.py main params = SamplingParams(use_beam_search=True)"], "runtime_crash"),
        (["trl/trainer.py sync model = self.llm.llm_engine.model_executor"], "runtime_crash"),
        (["...", "triton/compiler/compiler.py compile"], "runtime_crash"),
        (["/app/run.py main llm.generate(prompts)", "12 frames", "PIL/Image.py open"], "runtime_crash"),
        (["/app/run.py main del llm.llm_engine.model_executor"], "healthy"),
        (["/app/run.py main llm.generate(prompts)", "/app/mine.py generate"], "healthy"),
        (["torch/serialization.py load"], "healthy"),
    ],
)  # fmt: skip
def test_a_script_may_die_in_a_call_to_vllm_without_a_frame_of_it(frames, expected):
    assert outcome(OFFLINE + stack("OddError: unlucky", MAIN, *frames)) == expected


@pytest.mark.parametrize(
    "died",
    [
        f"{OOM}\n",
        stack(OOM, "/app/train.py step", "torch/autograd/graph.py backward", top=False),
        raw("WorkerDict pid=50", stack(OOM, "/app/train.py step")),
        stack("torch.distributed.DistBackendError: NCCL error in: x.cpp:1", MAIN),
        stack("ray.exceptions.WorkerCrashedError: The worker died unexpectedly", MAIN),
    ],
)
def test_what_a_trainer_shares_with_its_engine_ends_both(died):
    assert outcome(FINISHED + died) == "runtime_crash"


def test_a_trainer_may_outlive_a_lack_of_memory():
    assert outcome(FINISHED + f"{OOM}\n" + bar(0) + bar(100)) == "healthy"


def test_a_dead_ray_worker_is_a_crash_unless_the_training_goes_on():
    died = "(raylet) A worker died or was killed while executing a task by an unexpected system error.\n"
    assert cause(FINISHED + died).category == "missing-root"
    assert outcome(FINISHED + died + "step:2 - actor/loss:0.1\n") == "healthy"
    assert cause(FINISHED + died + stack(OOM, MAIN)).message == OOM


@pytest.mark.parametrize("later", [ANSWERED, access("GET /health", 200), ASKED])
def test_a_ruined_device_does_not_recover(later):
    assert cause(SERVING + error_of(WORKER, ILLEGAL, "worker.py:1") + later).message == ILLEGAL


def test_neither_a_health_check_nor_an_opened_stream_shows_that_the_model_runs():
    failed = stack("OddError: no", "vllm/model_executor/models/m.py forward", top=False)
    text = SERVING + error_of(ENGINE, failed, "core.py:9")
    assert outcome(text + access("GET /health", 200)) == "runtime_crash"
    assert outcome(text + ANSWERED) == "runtime_crash"
    later = record(API, "Engine 000: Avg prompt throughput: 9.0 tokens/s", time="10:05:10")
    assert outcome(text + ANSWERED + later) == "healthy"


def test_a_bar_that_stands_still_is_no_progress():
    failed = UNDER_WAY + "OddError: unlucky\n"
    assert outcome(failed + bar(40) * 3) == "runtime_crash"
    assert outcome(failed + bar(41) + bar(42)) == "healthy"


def test_the_bar_of_a_failed_batch_does_not_make_a_run_ready():
    loading = record(None, "Initializing an LLM engine (v0.7.0) with config: model='m'")
    failed = stack("OddError: no", "vllm/attention/layer.py forward", top=False)
    assert last_run(loading + failed + bar(0)).failed


def test_a_thread_of_the_engine_is_known_without_its_heading():
    frames = (
        "/usr/lib/python3.12/threading.py run",
        "vllm/v1/engine/core.py process_input_sockets",
    )
    died = stack("AssertionError: no", *frames, "vllm/v1/engine/core.py preprocess_add_request")
    assert outcome(raw(ENGINE, died)) == "runtime_crash"


@pytest.mark.parametrize("stop", [INTERRUPTED, CANCELLED])
def test_a_script_that_hung_on_a_dead_engine_is_not_excused_by_its_stop(stop):
    assert cause(UNDER_WAY + ENGINE_GONE + stop).message == GONE
    assert outcome(UNDER_WAY + stop + ENGINE_GONE) == "healthy"


def test_a_script_without_a_bar_had_not_finished_if_it_died_in_a_call():
    assert cause(OFFLINE + ENGINE_GONE + stack(ENGINE_DEAD, MAIN, GENERATE)).message == GONE


def test_an_interrupt_does_not_excuse_the_next_call():
    assert (
        outcome(UNDER_WAY + INTERRUPTED + stack("KeyError: 1", MAIN, GENERATE)) == "runtime_crash"
    )
    lost = stack("RuntimeError: Connection closed by peer", MAIN, GENERATE)
    assert outcome(UNDER_WAY + INTERRUPTED + lost) == "healthy"


def test_a_stop_excuses_neither_a_hang_nor_what_comes_much_later():
    assert outcome(SERVING + CANCELLED + crash(TIMED_OUT)) == "runtime_crash"
    assert outcome(SERVING + ASKED + crash("KeyError: 1", "12:00:00")) == "runtime_crash"
    assert outcome(SERVING + ASKED + crash("KeyError: 1", "10:00:45")) == "healthy"


@pytest.mark.parametrize("before", [SERVING + ANSWERED * 900, UNDER_WAY], ids=["server", "script"])
def test_ctrl_c_excuses_only_the_notice_right_after_it(before):
    assert outcome(f"{before}^C{ENGINE_GONE}") == "healthy"
    assert outcome(f"{before}^C\n{ENGINE_GONE}") == "healthy"
    assert outcome(f"{before}^C\n" + "some other output\n" * 5 + ENGINE_GONE) == "runtime_crash"
    assert outcome(f"{before}^C\n{crash('KeyError: 1')}") == "runtime_crash"


def test_the_last_line_of_a_newer_shutdown_shows_that_it_was_asked_for():
    dead = logged(API, "AsyncLLM output_handler failed.", ENGINE_DEAD, "output_handler")
    asked = record(API, "[shutdown] API server: shutting down FastAPI HTTP server", time="10:00:30")
    assert outcome(dead + asked) == "healthy"


@pytest.mark.parametrize(
    "noise",
    [
        raw(ENGINE, stack("AttributeError: no", CHILD, ENGINE_MAIN, SHUTDOWN)),
        stack("AssertionError", MAIN, "vllm/distributed/parallel_state.py destroy_model_parallel"),
        "Fatal Python error: PyGILState_Release: no\nPython runtime state: finalizing (tstate=0x1)\n",
    ],
)
def test_a_finished_script_may_fail_to_take_its_engine_down(noise):
    assert outcome(FINISHED + noise) == "healthy"
    assert outcome(UNDER_WAY + noise) == "runtime_crash"


def test_an_error_that_a_refusal_follows_is_that_requests():
    refused = access("POST /v1/chat/completions", 400)
    in_front = raw(API, stack("ValueError: no", "vllm/inputs/preprocess.py preprocess", top=False))
    in_model = raw(API, stack("ValueError: no", "vllm/attention/layer.py forward", top=False))
    run = last_run(SERVING + in_front + refused)
    assert (run.outcome, run.request_faults[0].message) == ("healthy", "ValueError: no")
    assert outcome(SERVING + in_front) == "runtime_crash"
    assert outcome(SERVING + in_model + refused) == "runtime_crash"


def test_the_tail_of_a_parsers_traceback_is_of_a_request():
    tail = stack("OddError: no", "/usr/lib/python3.12/json/decoder.py decode", top=False)
    assert outcome(error_of(None, tail, "hermes_tool_parser.py:108")) == "healthy"


def test_dots_leave_a_heading_in_force():
    assert (
        outcome(SERVING + "ERROR:    Exception in ASGI application\n...\nOddError: no\n")
        == "healthy"
    )


CONNECTOR = "vllm/distributed/kv_transfer/kv_connector/v1/nixl/push_worker.py _push_writer_loop"


@pytest.mark.parametrize(
    ("process", "catcher"),
    [
        (WORKER, CONNECTOR),
        (ENGINE, "lmcache/v1/manager.py put"),
        (None, "opentelemetry/sdk/x.py f"),
    ],
)
def test_what_was_caught_beside_the_engines_step_is_no_last_word(process, catcher):
    def printed(error, **options):
        text = stack(error, catcher, **options)
        return SERVING + (raw(process, text) if process else text)

    hang = record(ENGINE, "No available shared memory broadcast block found in 60 seconds.")
    assert outcome(printed("OddError: no")) == "healthy"
    assert outcome(printed("OddError: no", top=False)) == "runtime_crash"
    assert outcome(printed("OddError: no") + hang) == "runtime_crash"
    assert outcome(printed(OOM)) == "runtime_crash"


def test_a_traceback_that_vllm_printed_itself_is_outlived():
    printed = raw(ENGINE, stack("OddError: no", "vllm/compilation/fusion.py build"))
    assert outcome(start() + printed) == "startup_failure"
    assert outcome(start() + printed + record(ENGINE, "Model loading took 3 GiB")) == "incomplete"
    assert outcome(start() + printed + READY) == "healthy"


def test_a_command_that_fails_beside_a_server_is_no_next_launch():
    broken = stack("ImportError: no", MAIN, "vllm/__init__.py <module>")
    assert outcome(SERVING + broken + ANSWERED) == "healthy"


def test_an_app_that_fails_after_building_its_engine_never_started():
    failed = stack("OddError: no", "starlette/routing.py lifespan", "/app/app.py lifespan")
    text = f"INFO:     Started server process [1]\n{OFFLINE}{failed}ERROR:    Application startup failed. Exiting.\n"
    run = last_run(text)
    assert (run.outcome, run.root_cause.message) == ("startup_failure", "OddError: no")


def test_a_crash_at_the_first_request_is_no_warm_up_on_stdout_alone():
    failed = logged(WORKER, "WorkerProc hit an exception.", "OddError: no", "execute_model")
    text = start() + record(API, "Available routes are:") + failed + access("POST /v1/x", 500)
    assert outcome(text) == "runtime_crash"


def test_torchs_label_shows_that_nothing_caught_an_error():
    tail = stack("KeyError: 1", "vllm/entrypoints/chat_utils.py parse", top=False)
    assert outcome(OFFLINE + tail + bar(100)) == "healthy"
    assert outcome(OFFLINE + by_rank(0, tail) + bar(100)) == "runtime_crash"


def test_a_rank_that_gets_ready_does_not_bring_another_back():
    loading, loaded = OFFLINE.splitlines(keepends=True)
    died = by_rank(1, stack(OOM, MAIN, "vllm/worker/worker.py load_model"))
    assert outcome(loading + died + loaded) == "startup_failure"


def test_the_stand_in_for_a_missing_traceback_is_no_part_of_a_message():
    lost = error_of(None, "TimeoutError('No heartbeat')\nNoneType: None", "client.py:244")
    assert cause(SERVING + lost).message == "TimeoutError: No heartbeat"


def test_an_engines_error_counts_when_its_repr_is_cut():
    cut = error_of(None, "AttributeError(\"'Layer' object has no", "engine.py:135")
    assert cause(SERVING + cut).message.endswith("object has no")


@pytest.mark.parametrize(
    ("eager", "expected"), [(False, "startup_failure"), (True, "runtime_crash")]
)
def test_an_old_release_is_not_ready_before_its_graphs(eager, expected):
    config = f"model='m', enforce_eager={eager}, device_config=cuda"
    text = record(None, f"Initializing an LLM engine (v0.5.4) with config: {config}")
    assert (
        outcome(text + record(None, "# GPU blocks: 10, # CPU blocks: 2") + "Killed\n") == expected
    )


WORKER_FAILED = logged(WORKER, "WorkerProc hit an exception.", "OddError: no", "worker_busy_loop")
FORWARDED = logged("RayWorkerWrapper pid=5", "Error executing method", OOM, "execute_model")
FATAL_SIGNAL = record(None, "Got fatal signal from worker processes, shutting down.", "CRITICAL")
WAITED = stack("TimeoutError: no server", MAIN)


@pytest.mark.parametrize(
    ("text", "root"),
    [
        pytest.param(SERVING + WORKER_FAILED + crash(TIMED_OUT, "10:05:30"), "OddError", id="the worker that the engine waited for"),
        pytest.param(SERVING + crash(TIMED_OUT) + FORWARDED, OOM, id="the same, passed on late by Ray"),
        pytest.param(start() + WAITED + logged(ENGINE, "EngineCore failed to start.", NO_CACHE), NO_CACHE, id="not the script that waited"),
        pytest.param(OFFLINE.splitlines(True)[0] + stack(WRAPPER, MAIN, GENERATE) + WAITED, "Engine core init", id="not the script that noticed"),
        pytest.param(SERVING + ENGINE_GONE + raw(ENGINE, stack("AttributeError: no", CHILD, ENGINE_MAIN, SHUTDOWN)), GONE, id="not the teardown"),
        pytest.param(start() + error_of(ENGINE, "OddError: no", "core.py:9") + FATAL_SIGNAL + "Killed\n", "OddError", id="not vLLM's killing itself"),
        pytest.param(start() + raw(ENGINE, stack("KeyError: 1", "lmcache/v1/manager.py post_init")) + stack("KeyboardInterrupt", MAIN), "KeyboardInterrupt", id="not what a library caught"),
        pytest.param(SERVING + "terminate called after throwing an instance of 'c10::DistBackendError'\n" + record(None, "x") + crash(ILLEGAL), ILLEGAL, id="not an abort without its reason"),
    ],
)  # fmt: skip
def test_the_root_is(text, root):
    assert root in cause(text).message


def test_the_wrapped_end_of_another_line_is_no_part_of_a_message():
    failed = stack("ModuleNotFoundError: No module named 'cupy'", CHILD, ENGINE_MAIN)
    wrapped = record(WORKER, "Graph capturing finished in 2") + "30 secs, took 1.49 GiB\n"
    assert cause(SERVING + failed + wrapped).message.endswith("'cupy'")


def test_an_error_of_the_web_framework_in_setting_up_the_app_is_no_failed_request():
    text = start() + (
        "Traceback (most recent call last):\n"
        '  File "/venv/site-packages/vllm/entrypoints/openai/api_server.py", line 9, in build_app\n'
        '  File "/venv/site-packages/fastapi/routing.py", line 9, in add_api_route\n'
        "RuntimeError: no\n"
    )
    for function in ("build_app", "run_server"):
        assert last_run(text.replace("build_app", function)).outcome == "startup_failure"


def test_the_custom_all_reduces_own_error_line_ends_a_server():
    line = "Failed: Cuda error /workspace/csrc/custom_all_reduce.cuh:368 'an illegal memory access was encountered'\n"
    assert last_run(SERVING + line).outcome == "runtime_crash"
    assert last_run(SERVING + line).root_cause.message in line


def test_a_heading_places_an_exception_whose_frames_were_cut():
    lines = ("EngineCore encountered a fatal error.", "RuntimeError: no")
    assert (
        last_run("".join(record(ENGINE, line, "ERROR") for line in lines)).outcome
        == "runtime_crash"
    )


def test_a_refusal_by_one_of_vllms_own_configurations_is_vllms():
    error = "pydantic_core._pydantic_core.ValidationError: 1 validation error for VllmConfig\n  Value error, no\n"
    assert last_run(error).outcome == "startup_failure"


ENGINE_STOP = record(ENGINE, "Shutdown initiated (timeout=0)", time="10:04:59")
TOO_LONG = (
    "ValueError: This model's maximum context length is 64 tokens. However, you requested 99 tokens"
)
VALIDATES = "vllm/renderers/params.py _validate_tokens"


@pytest.mark.parametrize("stop_comes_first", [False, True])
@pytest.mark.parametrize(
    "died",
    [
        stack(TOO_LONG, "vllm/entrypoints/llm.py _render_and_add_requests", VALIDATES, top=False),
        stack("KeyError: 1", VALIDATES, top=False),
        stack(ENGINE_DEAD, MAIN, GENERATE, "vllm/v1/engine/llm_engine.py step"),
        bar(0) + ENGINE_GONE,
    ],
    ids=["known of requests", "in a request's code", "lost its engine", "left waiting"],
)
def test_the_orderly_stop_of_a_scripts_engine_excuses_no_unfinished_work(died, stop_comes_first):
    end = ENGINE_STOP + died if stop_comes_first else died + ENGINE_STOP
    assert outcome(FINISHED + end) == "runtime_crash"
    assert outcome(FINISHED + ENGINE_STOP + ENGINE_GONE) == "healthy"


def test_a_script_may_skip_a_prompt_that_is_too_long():
    assert outcome(FINISHED + stack(TOO_LONG, VALIDATES) + bar(100) + ENGINE_STOP) == "healthy"


def test_a_script_that_prints_only_the_text_of_its_engines_death_has_died():
    assert outcome(FINISHED + "Error: EngineCore encountered an issue.\n") == "runtime_crash"


@pytest.mark.parametrize(
    "frame", ["vllm/v1/engine/async_llm.py output_handler", "vllm/engine/engine.py run_engine_loop"]
)
def test_a_closed_pipe_that_breaks_a_servers_loop_is_a_death(frame):
    broke = error_of(API, stack("BrokenPipeError: [Errno 32] Broken pipe", frame), "engine.py:1")
    assert outcome(SERVING + broke) == "runtime_crash"
    assert outcome(SERVING + ASKED + broke) == "healthy"


@pytest.mark.parametrize(
    "broke",
    [
        raw(WORKER, "Exception in thread Copy:\n" + stack("KeyError: 1", "vllm/v1/executor/multiproc_executor.py async_output_busy_loop")),
        error_of(WORKER, "Exception in worker\n" + stack("KeyError: 1", "vllm/worker/worker_base.py start_worker_execution_loop"), "utils.py:1"),
        error_of(WORKER, stack("KeyError: 1", "vllm/model_executor/models/llama.py forward", top=False), "multiproc_executor.py:1"),
    ],
    ids=["its thread", "its loop", "its model"],
)  # fmt: skip
def test_a_broken_worker_is_not_excused_by_a_later_stop(broke):
    assert outcome(SERVING + broke + ASKED.replace("10:00:40", "12:00:00")) == "runtime_crash"


FIT = "/app/verl/trainer/ppo/ray_trainer.py fit"
LOADING = record(None, "Chunked prefill is enabled with max_num_batched_tokens=8192.")
RAYS_CHAIN = (
    stack("ray.exceptions.RayTaskError(KeyError): ray::Task.run() (pid=5)", MAIN)
    + stack("KeyError: 1", "/app/reward.py score", top=False)
    + "\nDuring handling of the above exception, another exception occurred:\n\n"
    + "ray::Task.run() (pid=5)\n"
    + stack("KeyError: 2", FIT, "/app/reward.py score", top=False)
)


@pytest.mark.parametrize("bug", [stack("KeyError: 1", MAIN, FIT), RAYS_CHAIN])
def test_a_trainer_that_trains_has_built_its_engine(bug):
    assert outcome(LOADING + "Error executing job with overrides: []\n" + bug) == "healthy"
    assert outcome(LOADING + stack(OOM, MAIN, FIT)) == "runtime_crash"


def test_a_programs_own_error_during_the_start_asks_for_no_other_release():
    run = last_run(LOADING + stack("KeyError: 'rank'", MAIN))
    assert run.outcome == "startup_failure"
    assert [fix.text[:17] for fix in run.fixes] == ["Correct the input"]


def test_a_servers_own_check_of_its_arguments_is_no_request():
    checks = "vllm/entrypoints/openai/cli_args.py validate_parsed_serve_args"
    refused = stack("ValueError: no", MAIN, checks, "vllm/entrypoints/chat_utils.py validate")
    assert outcome(refused) == "startup_failure"


@pytest.mark.parametrize(
    ("error", "frame", "expected"),
    [
        ("KeyError: 1", "/w/verl/workers/sharding_manager/fsdp_vllm.py __enter__", "runtime_crash"),
        ("KeyError: 1", "lm_eval/models/vllm_causallms.py _model_generate", "runtime_crash"),
        ("AttributeError: 'AsyncLLM' object has no attribute 'engine'", MAIN, "runtime_crash"),
        ("TypeError: OpenAIServingChat.__init__() got an unexpected keyword argument", MAIN, "runtime_crash"),
        ("KeyError: 1", "/w/verl/run_vllm.py score", "healthy"),
        ("AttributeError: 'LLMEngine' object has no attribute 'a'", "/app/run.py main del engine.a", "healthy"),
    ],
)  # fmt: skip
def test_a_script_dies_in_a_call_also_in_the_code_that_drives_its_engine(error, frame, expected):
    assert outcome(FINISHED + stack(error, MAIN, frame)) == expected


def test_a_replica_that_fails_after_building_its_engine_never_started():
    asked = "ray/serve/_private/deployment_state.py check_ready"
    assert (
        outcome(OFFLINE + stack("NameError: x", asked, "/app/serve.py init")) == "startup_failure"
    )


def test_a_request_that_is_handed_the_error_of_a_step_tells_of_a_death():
    handed = "ERROR:    Exception in ASGI application\n" + stack("RuntimeError: {}", "uvicorn/h11.py run_asgi")  # fmt: skip
    assert outcome(SERVING + handed.format("Error in model execution: odd")) == "runtime_crash"
    assert outcome(SERVING + handed.format("odd")) == "healthy"


@pytest.mark.parametrize(
    "last_line",
    [
        "memory allocation of 800000 bytes failed\n",
        "pure virtual method called\n",
        "Assertion failed: ok (src/mailbox.cpp:72)\n",
        "Abort was called at 84 line in file:\n",
        error_of(ENGINE, "Dumping scheduler stats: SchedulerStats()", "dump_input.py:1"),
    ],
)
def test_a_line_that_only_a_dying_process_writes_is_a_crash(last_line):
    assert cause(SERVING + last_line).message in last_line


@pytest.mark.parametrize(
    "frame",
    [
        "vllm/entrypoints/offline_utils.py _run_tiling_engine",
        "transformers/trainer.py _inner_training_loop",
    ],
)
def test_a_loop_that_needs_a_running_engine_places_a_bare_traceback_after_ready(frame):
    model = "vllm/model_executor/layers/linear.py forward"
    assert outcome(stack(ILLEGAL, MAIN, frame, model)) == "runtime_crash"
    assert outcome(stack(ILLEGAL, MAIN, model)) == "startup_failure"


def test_another_servers_crash_counts_only_long_after_a_start_has_fallen_silent():
    def crash_at(time):
        return logged(
            "APIServer pid=2",
            "AsyncLLM output_handler failed.",
            ENGINE_DEAD,
            "output_handler",
            time=time,
        )

    assert last_run(start() + crash_at("10:00:30")).outcome == "incomplete"
    assert last_run(start() + crash_at("17:00:00")).outcome == "runtime_crash"


def test_a_stop_on_stderr_alone_is_not_passed_off_as_a_good_one():
    stderr = READY + raw(API, "INFO:     Shutting down\nINFO:     Application shutdown complete.")
    run = last_run(stderr)
    assert run.outcome == "healthy"
    assert "stderr alone" in run.notes[0]


def test_a_crash_pasted_above_its_start_counts_though_the_start_outlived_an_error():
    outlived = logged(ENGINE, "A plugin is odd.", "KeyError: 'acme'", "load", time="10:00:00")
    went_on = record(ENGINE, "Model loading took 1.0 GiB memory and 2.0 seconds", time="10:00:20")
    assert (
        last_run(ANSWERED + crash() + start() + outlived + went_on + READY).outcome
        == "runtime_crash"
    )


def test_a_stream_that_opens_as_a_worker_dies_does_not_show_that_it_lived():
    waits = "vllm/distributed/device_communicators/shm_broadcast.py acquire_read"
    failed = error_of(WORKER, stack("KeyError: 7", waits, top=False), "multiproc_executor.py:9")
    died = "Worker proc VllmWorker-0 died unexpectedly, shutting down executor."
    noticed = error_of(ENGINE, died, "multiproc_executor.py:4", "10:05:01")
    assert cause(SERVING + failed + ANSWERED + noticed).message == "KeyError: 7"


def test_a_scripts_stdout_alone_would_not_show_its_death():
    def asks_for_stderr(text):
        return any("stdout alone" in note for note in last_run(text).notes)

    assert asks_for_stderr(OFFLINE + ENGINE_GONE)
    assert not asks_for_stderr(OFFLINE + bar(100) + ENGINE_GONE)


ACTOR = "Rollout pid=15"
UNDER_RAY = raw(ACTOR, record(None, "Executor is already sleeping.", "WARNING"))
IN_THE_ACTOR = "ray.exceptions.RayTaskError(IndexError): ray::Rollout.generate() (pid=15)\n"
DRIVER_DIED = stack(IN_THE_ACTOR + stack("IndexError: no", GENERATE, top=False).rstrip(), MAIN)


@pytest.mark.parametrize("died", [DRIVER_DIED, stack(OOM, MAIN)], ids=["in vLLM", "beside it"])
def test_a_batch_that_ray_passes_on_after_its_drivers_death_was_done_before(died):
    assert last_run(UNDER_RAY + died + raw(ACTOR, bar(100))).outcome == "runtime_crash"


def test_the_work_of_rays_next_driver_is_another_runs():
    again = "2026-03-02 10:05:00,000\tINFO worker.py:2014 -- Started a local Ray instance.\n"
    log = UNDER_RAY + DRIVER_DIED + again + UNDER_RAY + raw(ACTOR, bar(100))
    assert last_run(log).outcome == "healthy"


def test_a_sibling_that_got_ready_does_not_save_a_driver_that_died_starting():
    builds = stack("IndexError: no", "vllm/v1/engine/llm_engine.py from_engine_args", top=False)
    died = stack(IN_THE_ACTOR + builds.rstrip(), MAIN)
    loaded = record(ACTOR, "init engine (profile, create kv cache, warmup model) took 9 s")
    assert last_run(died + loaded).outcome == "startup_failure"


@pytest.mark.parametrize("status", ["UNHEALTHY", "DEAD"])
def test_a_fault_tolerant_engine_is_down_until_it_is_recovered(status):
    error = stack("KeyError: 1", "vllm/v1/engine/core.py run_busy_loop")
    waits = SERVING + record(ENGINE, f"[FT] Engine 0 status -> {status}:\n{error}", time="11:00:00")
    run = last_run(waits)
    assert (run.outcome, run.root_cause.message) == ("runtime_crash", "KeyError: 1")
    recovered = record(ENGINE, "[FT] Engine 0 status -> HEALTHY", time="11:00:30")
    assert outcome(waits + recovered) == "healthy"


@pytest.mark.parametrize(
    "stop",
    [
        "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-03-02T15:00:00 DUE TO TIME LIMIT ***",
        "*** SIGTERM received at time=1772463600 on cpu 8 ***",
    ],
)
def test_a_stop_does_not_excuse_a_ruined_context(stop):
    error = "RuntimeError: CUDA error: device-side assert triggered"
    assert last_run(f"{SERVING}{error}\n{stop}\n").root_cause.message == error
    assert last_run(f"{SERVING}{stop}\n{error}\n").outcome == "healthy"


@pytest.mark.parametrize("blocks", ["# CPU blocks: 9", "# HPU blocks: 9, # CPU blocks: 2"])
def test_an_old_script_is_ready_at_its_cache_on_any_device(blocks):
    engine = "Initializing an LLM engine (v0.6.3) with config: model='m', device_config=cpu"
    assert last_run(record(None, f"{engine}\n{blocks}")).outcome == "healthy"
