"""A child's signal, or its error as it shuts down, is a stop only if its parent was stopped too."""

import pytest

from tests.diagnose.test_own_signals import ENGINE_SIGNALLED
from tests.diagnose.test_signs_of_life import (
    CANCELLED,
    ENGINE_GONE,
    GENERATE,
    ILLEGAL,
    MAIN,
    WORKER,
    bar,
)
from tests.logs import (
    ANSWERED,
    API,
    DURING,
    ENGINE,
    ENGINE_DEAD,
    ENGINE_EXITED,
    OFFLINE,
    SERVING,
    access,
    cause,
    last_run,
    raw,
    record,
    stack,
    start,
)

EXECUTOR = "vllm/v1/executor/multiproc_executor.py"
IN_TEARDOWN = stack(
    "RuntimeError: Found no NVIDIA driver on your system.",
    "multiprocessing/process.py _bootstrap",
    f"{EXECUTOR} worker_main",
    f"{EXECUTOR} shutdown",
)
EXITS = stack(
    "SystemExit", f"{EXECUTOR} worker_main", f"{EXECUTOR} signal_handler raise SystemExit()"
)
SIGNALLED_WORKER = raw(WORKER, f"Process VllmWorker-0:\n{EXITS}{DURING}{IN_TEARDOWN}")
TEARDOWN_FAILS = raw(WORKER, f"Process VllmWorker-0:\n{IN_TEARDOWN}")
MISSED = record(
    ENGINE,
    "Worker proc VllmWorker-0 died unexpectedly, shutting down executor.",
    "ERROR",
    "11:00:00",
)
FAILED = access("POST /v1/completions", 500)
STOPS = raw(API, "INFO:     Shutting down")
STOPPED = raw(API, "INFO:     Application shutdown complete.")
FINISHED = STOPPED + raw(API, "INFO:     Finished server process [1]")
FINISHED_UNPREFIXED = FINISHED.replace(f"({API}) ", "")
LOGS_SIGNAL = record(
    API, "Shutting down FastAPI HTTP server.", time="11:00:00", where="launcher.py:1"
)
UVICORN_IS_UP = raw(
    API, "INFO:     Started server process [1]\nINFO:     Application startup complete."
)


@pytest.mark.parametrize(
    ("end", "outcome"),
    [
        (MISSED, "runtime_crash"),
        (MISSED + STOPS + FINISHED, "runtime_crash"),
        (MISSED + FAILED + LOGS_SIGNAL + STOPS + STOPPED, "runtime_crash"),
        (STOPS + MISSED + FAILED + FINISHED, "healthy"),
        (MISSED + LOGS_SIGNAL + STOPS + STOPPED, "healthy"),
    ],
    ids=["runs-on", "gives-up", "stopped-later", "stopped-too", "stopped-at-once"],
)
def test_a_workers_signal_is_no_stop_of_a_server_that_goes_on_to_miss_it(end, outcome):
    assert last_run(SERVING + SIGNALLED_WORKER + end).outcome == outcome


@pytest.mark.parametrize(
    ("error", "outcome"), [(ENGINE_DEAD, "runtime_crash"), ("KeyboardInterrupt", "healthy")]
)
def test_a_workers_signal_is_no_stop_of_a_script_that_dies_for_want_of_it(error, outcome):
    text = OFFLINE + SIGNALLED_WORKER + MISSED + stack(error, MAIN, GENERATE)
    assert last_run(text).outcome == outcome


def test_from_0_18_only_uvicorns_line_shows_that_requests_failed_before_a_signal():
    text = SERVING + MISSED + FAILED + LOGS_SIGNAL
    assert last_run(text + STOPS).outcome == "runtime_crash"
    assert last_run(text).outcome == "healthy"


@pytest.mark.parametrize(
    ("end", "outcome"), [(STOPS + MISSED, "healthy"), (MISSED + STOPS, "runtime_crash")]
)
def test_a_server_that_stops_before_it_misses_a_signalled_worker_was_signalled_too(end, outcome):
    terminated = record(WORKER, "WorkerProc was terminated", "WARNING", "11:00:00")
    text = start() + UVICORN_IS_UP + ANSWERED + terminated + end + FINISHED
    assert last_run(text).outcome == outcome


def stderr_of(loader, binds=""):
    bar = "Loading safetensors checkpoint shards: 100% Completed | 1/1 [00:00<00:00]\n"
    up = UVICORN_IS_UP.replace(f"({API}) ", "")
    return (raw(loader, bar) if loader else bar) + up + binds + "INFO:     Shutting down\n"


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        (stderr_of(None), "runtime_crash"),
        (record(None, "Odd.", "WARNING") + stderr_of(None), "runtime_crash"),
        (stderr_of("EngineCore_DP0 pid=70"), "runtime_crash"),
        (
            stderr_of(None, "INFO:     Uvicorn running on socket ('0.0.0.0', 8000)\n"),
            "runtime_crash",
        ),
        (stderr_of(None, "INFO:     Uvicorn running on http://0.0.0.0:8000\n"), "healthy"),
        (stderr_of(ENGINE), "healthy"),
        (stderr_of(WORKER), "healthy"),
    ],
    ids=["v0", "level-warning", "v1", "0.6", "an-app", "from-0.18", "any-release"],
)
def test_before_0_18_uvicorn_finishes_only_if_no_signal_came(text, outcome):
    assert last_run(text + FINISHED_UNPREFIXED).outcome == outcome
    assert last_run(text + "INFO:     Application shutdown complete.\n").outcome == "healthy"


def test_a_server_that_shut_itself_down_has_sent_its_engines_signal():
    ignored = "Exception ignored in atexit callback: <function shutdown at 0x7f>\n" + stack(
        "KeyboardInterrupt: MQLLMEngine terminated",
        "vllm/engine/multiprocessing/engine.py signal_handler",
    )
    text = stderr_of(None) + FINISHED_UNPREFIXED + ignored
    assert cause(text).signature == "server-shut-down-unasked"


@pytest.mark.parametrize(("batch", "is_noted"), [("", True), (bar(100), False)])
def test_a_script_that_showed_no_finished_batch_may_be_waiting_for_its_engine(batch, is_noted):
    run = last_run(OFFLINE + batch + ENGINE_GONE)
    assert run.outcome == "healthy"
    assert any("waits for a dead engine" in note for note in run.notes) is is_noted


def test_an_error_in_a_teardown_does_not_explain_the_death_that_led_to_it():
    gave_up = raw(
        ENGINE,
        "Process EngineCore:\n"
        + stack("RuntimeError: Executor failed.", "vllm/v1/engine/core.py run_engine_core"),
    )
    assert cause(UVICORN_IS_UP + TEARDOWN_FAILS + gave_up).signature == "only-echoes"
    assert (
        cause(UVICORN_IS_UP + TEARDOWN_FAILS + STOPS + FINISHED).signature
        == "only-a-teardown-error"
    )


def test_an_error_in_a_teardown_is_part_of_a_stop_that_cancelled_uvicorn():
    assert last_run(UVICORN_IS_UP + TEARDOWN_FAILS + STOPS + STOPPED).outcome == "healthy"


@pytest.mark.parametrize(("end", "outcome"), [(LOGS_SIGNAL, "healthy"), ("", "runtime_crash")])
def test_a_thread_may_find_its_pipe_closed_just_before_a_stop_is_logged(end, outcome):
    closed = stack(
        "TypeError: 'NoneType' object cannot be interpreted as an integer",
        "/usr/lib/python3.11/threading.py _bootstrap_inner",
        "vllm/executor/multiproc_worker_utils.py run",
        "/usr/lib/python3.11/multiprocessing/connection.py _recv",
    )
    assert last_run(f"{SERVING}Exception in thread Thread-1:\n{closed}{end}").outcome == outcome


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (ILLEGAL, "runtime_crash"),
        ("ConnectionResetError: [Errno 104] Connection reset by peer", "healthy"),
    ],
)
def test_a_shutdown_with_no_signal_does_not_excuse_an_engines_fault_below_it(error, outcome):
    assert last_run(STOPS + FINISHED + record(ENGINE, error, "ERROR")).outcome == outcome


def test_of_two_prefixes_on_a_raw_exception_that_of_the_open_traceback_counts():
    *frames, error = TEARDOWN_FAILS.splitlines(keepends=True)
    collided = error.replace(") ", ") (Worker_TP1 pid=81) ", 1)
    run = last_run("".join(frames) + collided)
    assert run.root_cause.signature == "only-a-teardown-error"


ABORTS = record(ENGINE, "[shutdown] EngineCore: aborting in-flight requests count=2")
SCRIPT_MISSES_IT = record("MainProcess pid=5", ENGINE_EXITED, "WARNING", "10:00:04")


@pytest.mark.parametrize(
    ("before", "after"),
    [("", SCRIPT_MISSES_IT), (bar(40), bar(100))],
    ids=["hangs", "ends-its-batch"],
)
def test_a_script_has_failed_if_it_outlives_an_engine_that_aborted_its_requests(before, after):
    up = OFFLINE.replace("v0.11.0", "v0.35.0") + record(
        "MainProcess pid=5", "Supported tasks: ['generate']"
    )
    text = up + before + ENGINE_SIGNALLED
    assert cause(text + ABORTS + after).signature == "engine-stopped-alone"
    assert last_run(text + after).outcome == "healthy"
    assert last_run(text + CANCELLED + ABORTS + after).outcome == "healthy"


def test_gunicorns_worker_finishes_on_a_signal_too():
    margin = "[2026-03-02 10:00:00 +0000] [7] [INFO] "
    text = (stderr_of(None) + FINISHED_UNPREFIXED).replace("INFO:     ", margin)
    assert last_run(text).outcome == "healthy"
