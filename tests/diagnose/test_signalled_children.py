"""A child's signal, or its error as it shuts down, is a stop only if its parent was stopped too."""

import pytest

from tests.diagnose.test_signs_of_life import GENERATE, MAIN
from tests.logs import (
    API,
    DURING,
    ENGINE,
    ENGINE_DEAD,
    OFFLINE,
    SERVING,
    access,
    cause,
    last_run,
    raw,
    record,
    stack,
)

WORKER = "Worker_TP0 pid=80"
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
