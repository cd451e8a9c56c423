"""A stack says when its error happened and how far it got, also where its top is cut off."""

import pytest

from tests.logs import (
    ANSWERED,
    API,
    ENGINE,
    OFFLINE,
    OOM,
    SERVING,
    last_run,
    raw,
    record,
    stack,
    start,
)

ODD = "IndexError: no such block"
CORE = "vllm/v1/engine/core.py"
V0_ENGINE = "vllm/engine/async_llm_engine.py"
RENDERS = "vllm/renderers/params.py _validate_tokens"


def test_the_step_of_a_chats_stream_is_not_the_engines():
    failed = stack(
        ODD,
        "vllm/entrypoints/openai/chat_completion/serving.py chat_completion_stream_generator_raw",
        "vllm/entrypoints/openai/chat_completion/stream_processor.py step",
    )
    error = record(API, f"Error in chat completion stream generator.\n{failed}", "ERROR")
    run = last_run(SERVING + error + ANSWERED)
    assert (run.outcome, run.request_faults[0].message) == ("healthy", ODD)


def test_a_start_that_profiles_the_balancer_of_experts_is_not_serving():
    failed = stack(
        OOM,
        f"{CORE} run_engine_core",
        "vllm/v1/worker/gpu_model_runner.py profile_run",
        "vllm/distributed/eplb/eplb_state.py step",
    )
    error = record(ENGINE, f"EngineCore failed to start.\n{failed}", "ERROR")
    assert last_run(start() + error).outcome == "startup_failure"


@pytest.mark.parametrize(
    ("frames", "outcome"),
    [
        ([f"{CORE} step"], "runtime_crash"),
        ([f"{CORE} _handle_client_request", f"{CORE} add_request"], "runtime_crash"),
        ([f"{CORE} _handle_client_request", f"{CORE} reset_prefix_cache"], "healthy"),
        ([f"{CORE} preprocess_add_request"], "healthy"),
        (["vllm/v1/core/kv_cache_manager.py allocate_slots"], "runtime_crash"),
        ([f"{V0_ENGINE} engine_step", f"{V0_ENGINE} add_request_async"], "healthy"),
        ([f"{V0_ENGINE} run_engine_loop", f"{V0_ENGINE} add_request_async"], "runtime_crash"),
    ],
)
def test_the_logged_end_of_an_engines_traceback(frames, outcome):
    assert last_run(record(ENGINE, stack(ODD, *frames, top=False), "ERROR")).outcome == outcome


def test_an_engine_that_prints_an_error_unlogged_has_not_caught_it():
    failed = stack(ODD, f"{CORE} preprocess_add_request", top=False)
    assert last_run(raw(ENGINE, failed)).outcome == "runtime_crash"


def test_a_prompts_error_failed_only_a_request_if_something_shows_a_server():
    alone = last_run(stack(ODD, RENDERS, top=False))
    assert (alone.outcome, alone.root_cause.confidence) == ("runtime_crash", "low")
    awaited = "vllm/renderers/base.py render_async await render()"
    assert last_run(stack(ODD, awaited, RENDERS, top=False)).outcome == "healthy"
    assert last_run(raw(API, stack(ODD, RENDERS, top=False))).outcome == "healthy"
    assert last_run(stack(ODD, RENDERS, top=False) + ANSWERED).outcome == "healthy"


def test_a_server_uses_its_renderer_before_it_is_ready():
    builds = "vllm/entrypoints/openai/api_server.py build_async_engine_client_from_engine_args"
    failed = stack(ODD, builds, "vllm/renderers/base.py clear_mm_cache", top=False)
    assert last_run(raw(API, failed)).outcome == "startup_failure"


@pytest.mark.parametrize(
    "frame",
    [
        "vllm/entrypoints/cli/benchmark/serve.py add_cli_args",
        "vllm/entrypoints/cli/openai.py cmd_init",
    ],
)
def test_every_command_sets_up_the_arguments_of_the_clients(frame):
    failed = stack(ODD, "/venv/bin/vllm <module>", "vllm/entrypoints/cli/main.py main", frame)
    run = last_run(failed)
    assert (run.outcome, run.root_cause.message) == ("startup_failure", ODD)


def test_an_error_on_the_way_out_of_a_signalled_engine_is_part_of_the_stop():
    stopped = record(ENGINE, "Shutdown initiated (timeout=0)")
    way_out = stack(ODD, f"{CORE} run_engine_core", "vllm/v1/engine/utils.py stop")
    signalled = stack("SystemExit", f"{CORE} run_engine_core", f"{CORE} run_busy_loop")
    during = "\nDuring handling of the above exception, another exception occurred:\n\n"
    chained = raw(ENGINE, f"Process EngineCore:\n{signalled}{during}{way_out}")
    assert last_run(OFFLINE + stopped + chained).outcome == "healthy"
    assert last_run(OFFLINE + stopped + raw(ENGINE, way_out)).outcome == "runtime_crash"
