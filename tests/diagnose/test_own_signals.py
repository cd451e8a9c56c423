"""vLLM signals its own processes once one has failed. Nobody asked for such a stop."""

import pytest

from tests.logs import (
    ANSWERED,
    API,
    ENGINE,
    ENGINE_DEAD,
    ENGINE_EXITED,
    READY,
    SERVING,
    WRAPPER,
    access,
    cause,
    last_run,
    logged,
    raw,
    record,
    stack,
    start,
    traceback,
)

ODD = "IndexError: no such block"
TERMINATED = raw(
    ENGINE,
    "Process EngineCore:\n" + traceback("KeyboardInterrupt: terminated", "run_engine_core"),
)
SIGNALLED = record(API, "Shutting down FastAPI HTTP server.", time="10:00:30")


def front_end_raises(error):
    return raw(API, traceback(error, "<module>", "run_server"))


def relayed(text):
    error = f"RuntimeError: Worker failed with error '{text}', please check the stack trace above for the root cause"
    return logged(ENGINE, "EngineCore encountered a fatal error.", error, "run_busy_loop") + logged(
        API, "AsyncLLM output_handler failed.", ENGINE_DEAD, "output_handler"
    )


def test_a_front_end_stops_its_engine_before_it_tells_of_its_own_error():
    assert cause(start() + TERMINATED + front_end_raises(ODD)).message == ODD


def test_an_engine_was_signalled_from_outside_if_its_front_end_only_misses_it():
    found = cause(start() + TERMINATED + front_end_raises(WRAPPER))
    assert found.signature == "terminated-during-startup"


def test_a_signal_does_not_excuse_the_fault_that_was_relayed_just_before_it():
    assert last_run(SERVING + relayed("no such block") + SIGNALLED).outcome == "runtime_crash"
    assert last_run(SERVING + relayed("Connection reset by peer") + SIGNALLED).outcome == "healthy"


GAVE_UP = "Exception occurred while running API servers: "
WAITS = ("/venv/bin/vllm <module>", "vllm/v1/utils.py wait_for_completion_or_failure")
CHILD_DIED = "Process EngineCore_DP0 (PID: 70) died with exit code None"
SIBLING = "ApiServer_1 pid=3"
SIBLING_SIGNALLED = record(SIBLING, "Shutting down FastAPI HTTP server.", time="10:00:30")
SIBLING_STOPPED = raw(SIBLING, "INFO:     Shutting down\nINFO:     Application shutdown complete.")


@pytest.mark.parametrize(
    "lost",
    [
        CHILD_DIED,
        "Process ApiServer_0 (PID: 2) died with exit code 1",
        "Engine core process EngineCore died unexpectedly.",
    ],
)
def test_the_launcher_of_several_servers_signals_them_once_a_child_has_died(lost):
    gave_up = record(None, GAVE_UP + lost, "ERROR", "10:00:30")
    for text in (gave_up + SIBLING_SIGNALLED, SIBLING_SIGNALLED + gave_up):
        run = last_run(SERVING + text + SIBLING_STOPPED)
        assert (run.outcome, run.root_cause.message) == ("runtime_crash", lost)


def test_several_servers_that_were_stopped_may_still_lose_a_worker():
    died = "Worker proc VllmWorker-0 died unexpectedly, shutting down executor."
    raced = record(ENGINE, died, "ERROR", "10:00:30")
    assert last_run(SERVING + raced + SIBLING_SIGNALLED + SIBLING_STOPPED).outcome == "healthy"


def test_on_stderr_alone_the_launchers_last_traceback_shows_the_death():
    stopped = raw(SIBLING, "INFO:     Application startup complete.") + SIBLING_STOPPED
    assert last_run(stopped).outcome == "healthy"
    ended = stack(f"RuntimeError: {CHILD_DIED}", *WAITS)
    assert last_run(stopped + ended).outcome == "runtime_crash"


def test_the_supervisor_of_one_server_per_port_tells_of_a_death_at_level_info():
    found = record(None, "DPSupervisor found 1 exited DP Servers.", time="10:00:30")
    asked = record(None, "DPSupervisor received SIGTERM, shutting down.", time="10:00:30")
    assert last_run(SERVING + found + SIBLING_SIGNALLED).outcome == "runtime_crash"
    assert last_run(start() + found).outcome == "startup_failure"
    assert cause(SERVING + found).message == "DPSupervisor found 1 exited DP Servers."
    assert last_run(SERVING + asked + SIBLING_SIGNALLED).outcome == "healthy"


def test_a_server_that_misses_its_signalled_engine_before_it_stops_was_not_signalled():
    stopped = record(ENGINE, "Shutdown initiated (timeout=0)")
    died = "Engine core proc EngineCore died unexpectedly, shutting down client."
    missed, uvicorn = record(API, died, "ERROR"), raw(API, "INFO:     Shutting down")
    assert cause(SERVING + stopped + missed + uvicorn).signature == "engine-stopped-alone"
    assert last_run(SERVING + stopped + uvicorn + missed).outcome == "healthy"


STREAM_LOST = record(
    API,
    "Error in completion stream generator.\n"
    + stack(ENGINE_DEAD, "vllm/entrypoints/openai/serving_completion.py stream"),
    "ERROR",
    "10:00:30",
    "serving.py:694",
)
ENGINE_MISSED = record(API, "Engine core proc EngineCore died unexpectedly.", "ERROR", "10:00:30")
ENGINE_SIGNALLED = record(ENGINE, "[shutdown] EngineCore: trigger received signal=SIGTERM")


@pytest.mark.parametrize(
    ("version", "before", "outcome"),
    [
        ("0.11.0", ENGINE_MISSED + STREAM_LOST, "runtime_crash"),
        ("0.11.0", ENGINE_MISSED + access("POST /v1/completions", 500), "runtime_crash"),
        ("0.11.0", ENGINE_MISSED, "healthy"),
        ("0.20.0", ENGINE_MISSED + STREAM_LOST, "healthy"),
        ("0.35.0", ENGINE_MISSED, "runtime_crash"),
        ("0.35.0", ENGINE_SIGNALLED + ENGINE_MISSED + STREAM_LOST, "healthy"),
    ],
    ids=["lost-stream", "500", "idle", "cannot-tell", "engine-unsignalled", "engine-signalled"],
)
def test_a_script_that_stops_its_server_at_once_does_not_hide_the_death(version, before, outcome):
    text = start(version=version) + READY + ANSWERED + before + SIGNALLED
    assert last_run(text).outcome == outcome


def test_an_excerpt_shows_by_its_failed_requests_that_the_engine_went_first():
    stopped = record(API, "[shutdown] API server: shutdown triggered", time="10:00:30")
    assert last_run(ENGINE_MISSED + STREAM_LOST + stopped).outcome == "runtime_crash"
    assert last_run(ANSWERED + stopped + STREAM_LOST).outcome == "healthy"
    assert last_run(STREAM_LOST + stopped).outcome == "healthy"


def test_an_excerpt_of_a_script_shows_by_the_notices_words_that_a_stop_would_be_logged():
    up = record(ENGINE, "init engine (profile, create kv cache, warmup model) took 9 s")
    up = record(ENGINE, "Starting to load model m...") + up
    missed = record("MainProcess pid=5", ENGINE_EXITED, "WARNING", "10:00:30")
    assert last_run(up + missed).outcome == "runtime_crash"
    assert last_run(up + ENGINE_SIGNALLED + missed).outcome == "healthy"


def v0_worker_died(code, pid=33):
    notice = f"Worker VllmWorkerProcess pid {pid} died, exit code: {code}"
    return record(None, notice, "ERROR", "10:00:30", f"multiproc_worker_utils.py:{pid}")


@pytest.mark.parametrize(
    ("end", "signature"),
    [
        ("", "workers-ended-by-parent"),
        (v0_worker_died(-9, pid=34), "ended-by-sigkill"),
        ("vllm-1 exited with code 143\n", "ended-by-request"),
    ],
    ids=["alone", "beside-a-kill", "container-stopped"],
)
def test_a_v0_workers_sigterm_is_its_parents_unless_more_is_told(end, signature):
    assert cause(start(version="0.6.3") + v0_worker_died(-15) + end).signature == signature


def test_a_health_check_that_finds_a_worker_gone_is_no_cause():
    found = record(
        None,
        "RuntimeError('Worker processes are not running')",
        "ERROR",
        "10:00:40",
        "client.py:305",
    )
    assert cause(SERVING + v0_worker_died(-9) + found).signature == "ended-by-sigkill"
