"""What vLLM logs only as its engine dies counts as a death, also without the traceback."""

import pytest

from tests.diagnose.test_signs_of_life import (
    ASKED,
    GENERATE,
    MAIN,
    UNDER_WAY,
    WORKER,
    bar,
    error_of,
    outcome,
)
from tests.logs import (
    ANSWERED,
    API,
    ENGINE,
    ENGINE_DEAD,
    OFFLINE,
    OOM,
    SERVING,
    access,
    cause,
    crash,
    logged,
    outcomes,
    record,
    stack,
    start,
)

LATE_STATISTICS = record(None, "Avg prompt throughput: 0.0 tokens/s", time="10:45:00")
THREAD = "/usr/lib/python3.12/threading.py run"
# Enough that the reader skips, and must be woken.
BUSY = SERVING + ANSWERED * 900
DUMPED = "Writing input of failed execution to /tmp/err_execute_model_input_20260302-100500.pkl..."


@pytest.mark.parametrize("later", [ANSWERED, LATE_STATISTICS, ANSWERED + LATE_STATISTICS + ASKED])
@pytest.mark.parametrize(
    ("text", "where", "root"),
    [
        ("TimeoutError('No heartbeat received from MQLLMEngine')\nNoneType: None", "client.py:9", "No heartbeat"),
        ("RuntimeError('Engine loop has died')", "client.py:9", "Engine loop has died"),
        ("KeyError('unlucky')", "engine.py:9", "unlucky"),
        ("Engine iteration timed out. This should never happen!", "async_llm_engine.py:9", "timed out"),
        ("OddError: unlucky", "async_llm.py:9", "unlucky"),
    ],
)  # fmt: skip
def test_no_later_line_brings_back_an_engine_that_was_given_up(text, where, root, later):
    assert root in cause(SERVING + error_of(None, text, where) + later).message


@pytest.mark.parametrize("where", ["client.py:9", "engine.py:9"])
def test_other_code_in_a_file_of_the_same_name_gives_nothing_up(where):
    assert outcome(SERVING + error_of(None, "The peer did not answer", where)) == "healthy"


def test_the_output_handler_may_log_only_its_errors_text():
    text = SERVING + error_of(None, "'cmpl-1'", "async_llm.py:9")
    assert (outcome(text), outcome(text + ANSWERED)) == ("runtime_crash", "healthy")


@pytest.mark.parametrize(
    "line",
    [
        record(None, DUMPED, where="model_runner_base.py:120"),
        record(API, "Request chatcmpl-7 failed (engine dead)."),
        record(None, "AsyncLLM got SIGQUIT from worker processes, shutting down.", "CRITICAL"),
        "(raylet) The node with node id: 5a and address: 10.0.0.2 has been marked dead because\n",
    ],
)
def test_a_line_that_stands_beside_a_missing_error_asks_for_it(line):
    assert cause(BUSY + line).category == "missing-root"


def test_such_a_line_adds_nothing_where_the_error_is_there():
    assert cause(SERVING + record(None, DUMPED) + crash()).message == OOM


def test_a_script_that_goes_on_after_a_failed_step_lives():
    failed = UNDER_WAY + record(None, DUMPED)
    assert (outcome(failed), outcome(failed + bar(100))) == ("runtime_crash", "healthy")


def test_a_failed_dump_may_quote_the_cause():
    said = "Failed to pickle inputs of failed execution: CUDA error: an illegal memory access"
    found = cause(UNDER_WAY + record(None, DUMPED) + record(None, said, "WARNING"))
    assert found.category == "kernel-fault"


def test_a_prompt_that_quotes_such_a_line_kills_nothing():
    assert outcome(SERVING + record(API, f"Received request c-1: prompt: '{DUMPED}'")) == "healthy"


@pytest.mark.parametrize(
    "heading",
    [
        "WorkerProc hit an exception.",
        "Exception in worker W while processing method execute_model.",
    ],
)
def test_a_workers_heading_is_a_last_word_without_its_traceback(heading):
    line = error_of(WORKER, heading, "multiproc_executor.py:9")
    assert outcome(SERVING + line) == "runtime_crash"
    assert outcome(start() + line) == "startup_failure"
    assert outcome(SERVING + line + ANSWERED) == "healthy"


@pytest.mark.parametrize(
    "line",
    [
        "Too many open files (src/epoll.cpp:38)",
        "[rank1]:[E302 10:05:00.1 ProcessGroupNCCL.cpp:695] [Rank 1] To avoid data inconsistency, "
        "we are taking the entire process down.",
    ],
)
def test_native_code_says_that_it_aborts(line):
    assert outcome(f"{BUSY}{line}\n") == "runtime_crash"


def test_a_models_answer_about_code_is_no_abort():
    assert outcome(f"{OFFLINE}{bar(100)}Unused variable (src/main.cpp:12)\n") == "healthy"


@pytest.mark.parametrize(
    ("before", "frame"),
    [
        (SERVING, "vllm/v1/engine/core_client.py process_outputs_socket"),
        (SERVING, "vllm/engine/multiprocessing/client.py run_output_handler_loop"),
        (UNDER_WAY, GENERATE),
    ],
)
def test_the_thread_that_takes_the_results_is_needed(before, frame):
    died = "Exception in thread Thread-1:\n" + stack("OddError: unlucky", THREAD, frame)
    assert cause(before + died).message == "OddError: unlucky"


def test_ctrl_c_on_a_script_that_hangs_after_its_error_excuses_nothing():
    pressed = "^C" + stack("KeyboardInterrupt", "/usr/lib/python3.12/threading.py _shutdown")
    assert cause(f"{UNDER_WAY}OddError: unlucky\n{pressed}").message == "OddError: unlucky"
    assert outcome(UNDER_WAY + pressed) == "healthy"


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        ("/app/run.py ask request = LoRARequest('a')", "runtime_crash"),
        ("/app/run.py ask guide = GuidedDecodingParams(grammar=1)", "runtime_crash"),
        ("langchain_community/llms/vllm.py _generate", "runtime_crash"),
        ("/xxx/llm.py _run_engine", "runtime_crash"),
        ("/app/llm.py generate", "healthy"),
        ("/app/vllm.py save", "healthy"),
    ],
)
def test_a_call_that_vllm_refuses_has_no_frame_of_vllms(frame, expected):
    assert outcome(OFFLINE + stack("TypeError: Unexpected keyword", MAIN, frame)) == expected


def test_a_front_end_passes_health_checks_and_opens_streams_without_its_engine():
    # What `grep Error` leaves of the engine's last traceback.
    text = SERVING + error_of(None, "OddError: unlucky", "core.py:390")
    text += access("GET /health", 200) * 900 + ANSWERED
    assert (outcome(text), outcome(text + LATE_STATISTICS)) == ("runtime_crash", "healthy")


def test_a_later_stop_does_not_excuse_the_error_of_the_engines_loop():
    text = SERVING + error_of(ENGINE, "OddError: unlucky", "core.py:390", "10:00:40")
    assert cause(text + ASKED).message == "OddError: unlucky"


def test_a_death_right_after_a_workers_error_is_not_part_of_the_stop_that_follows():
    heading = "WorkerProc hit an exception."
    failed = logged(WORKER, heading, "OddError: unlucky", "worker_busy_loop", time="10:00:40")
    heading = "Error in chat completion stream generator."
    told = logged(API, heading, ENGINE_DEAD, time="10:00:40")
    assert cause(SERVING + failed + told + ASKED).message == "OddError: unlucky"
    assert outcome(SERVING + told + ASKED) == "healthy"


def test_an_error_that_leaves_the_handler_of_a_request_breaks_the_loop():
    frames = [
        f"vllm/v1/engine/core.py {f}" for f in ("_process_input_queue", "_handle_client_request")
    ]
    failed = error_of(ENGINE, stack("OddError: unlucky", *frames, top=False), "core.py:9")
    assert outcome(OFFLINE + failed) == "runtime_crash"


A_REQUEST_FAILS = "ERROR:    Exception in ASGI application\n" + stack(
    "asyncio.exceptions.CancelledError", "starlette/responses.py wrap"
)


@pytest.mark.parametrize("before", ["", SERVING], ids=["excerpt", "whole"])
@pytest.mark.parametrize(
    "line",
    [
        error_of(None, "TimeoutError('No heartbeat received from MQLLMEngine')", "client.py:9"),
        error_of(None, "KeyError('unlucky')", "engine.py:9"),
        error_of(None, "'cmpl-1'", "async_llm.py:9"),
        error_of(None, "EngineCore encountered a fatal error.", "core.py:9"),
        record(None, DUMPED, where="model_runner_base.py:9"),
    ],
    ids=["heartbeat", "v0-engine", "output-handler", "heading", "dump"],
)
def test_a_request_that_fails_next_does_not_hide_the_line_of_a_death(before, line):
    assert outcome(before + line + A_REQUEST_FAILS) == "runtime_crash"


def test_an_engine_that_is_given_up_was_serving():
    assert outcome(error_of(None, "KeyError('unlucky')", "engine.py:9")) == "runtime_crash"


@pytest.mark.parametrize(
    ("reported", "expected"),
    [("OddError: no  such adapter", "healthy"), ("KeyError: 'role'", "runtime_crash")],
)
def test_a_worker_lives_on_only_after_an_error_that_a_request_was_handed(reported, expected):
    failed = logged(
        WORKER, "WorkerProc hit an exception.", "OddError: no  such adapter", "worker_busy_loop"
    )
    request = "ERROR:    Exception in ASGI application\n" + stack(
        reported, "starlette/routing.py app"
    )
    assert outcome(SERVING + failed + request) == expected


@pytest.mark.parametrize(
    ("time", "expected"),
    [("10:05:00", ["runtime_crash"]), ("09:00:00", ["runtime_crash", "healthy"])],
    ids=["quoted-first", "of-an-older-run"],
)
def test_a_lone_line_of_a_death_above_a_start_is_placed_by_its_time(time, expected):
    assert (
        outcomes(error_of(None, "KeyError('unlucky')", "engine.py:9", time) + SERVING) == expected
    )


@pytest.mark.parametrize(
    "wake",
    [
        "Task exception was never retrieved\n"
        + stack("zmq.error.ZMQError: no", "zmq/_future.py poll"),
        stack(
            "openai.APIConnectionError: Connection error.", MAIN, "openai/_base_client.py request"
        ),
        stack("KeyError: '/psm_1'", "/usr/lib/python3.12/multiprocessing/resource_tracker.py main"),
        "^C" + stack("KeyboardInterrupt", "/venv/bin/vllm <module>"),
    ],
    ids=["task", "client", "tracker", "ctrl-c"],
)
def test_an_error_in_its_wake_is_not_the_one_that_a_line_announced(wake):
    dumped = record(None, DUMPED, time="10:05:00", where="model_runner_base.py:9")
    assert outcome(SERVING + dumped + wake) == "runtime_crash"
