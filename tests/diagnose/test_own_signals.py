"""vLLM signals its own processes once one has failed. Nobody asked for such a stop."""

from tests.logs import (
    API,
    ENGINE,
    ENGINE_DEAD,
    SERVING,
    WRAPPER,
    cause,
    last_run,
    logged,
    raw,
    record,
    start,
    traceback,
)

ODD = "IndexError: no such block"
WORKER = "Worker_TP0 pid=90"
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
