"""An error that ends the server's event loop is followed by what looks like an orderly stop."""

import pytest

from tests.logs import API, DURING, SERVING, cause, last_run, record, stack, start
from vllm_triage import analyze_text

RUNNER = ("uvloop/__init__.py run", "/usr/lib/python3.12/asyncio/base_events.py run_until_complete")
CANCELLED = stack(
    "asyncio.exceptions.CancelledError",
    "starlette/routing.py lifespan",
    "uvicorn/lifespan/on.py receive",
)
STOP = record(API, "Shutting down FastAPI HTTP server.", time="11:00:00")


def out_of_the_loop(error, function="renew", above=""):
    first = stack(error, *RUNNER, f"/app/plugin.py {function}")
    return f"ERROR:    {above}{first}{DURING}{CANCELLED}\n"


@pytest.mark.parametrize("stop", [STOP, ""], ids=["logged-stop", "no-logged-stop"])
@pytest.mark.parametrize(
    "error",
    [
        "SystemExit: 1",
        "SystemExit: 3",
        "SystemExit: licence check failed",
        "RuntimeError: Event loop stopped before Future completed.",
    ],
)
def test_the_stop_that_follows_is_no_excuse(error, stop):
    text = SERVING + out_of_the_loop(error) + stop
    assert last_run(text).outcome == "runtime_crash"
    assert (cause(text).message, cause(text).signature) == (error, "event-loop-ended")


@pytest.mark.parametrize(
    "text",
    [
        out_of_the_loop("KeyboardInterrupt") + STOP,
        out_of_the_loop("SystemExit") + STOP,
        out_of_the_loop("SystemExit: 0") + STOP,
        out_of_the_loop("SystemExit: 15") + STOP,
        STOP + out_of_the_loop("RuntimeError: Event loop stopped before Future completed."),
        f"ERROR:    {CANCELLED}\n{STOP}",
    ],
    ids=["ctrl-c", "bare", "success", "signal", "after-a-stop", "only-cancelled"],
)
def test_a_stop_that_somebody_meant_is_no_crash(text):
    assert last_run(SERVING + text).outcome == "healthy"


@pytest.mark.parametrize(
    ("function", "outcome"),
    [
        ("on_sigterm", "healthy"),
        ("signal_handler", "healthy"),
        ("_handle_sig", "healthy"),
        ("sighandler", "healthy"),
        ("onSIGINT", "healthy"),
        ("handleSignals", "healthy"),
        ("assign_slot", "runtime_crash"),
        ("sign_request", "runtime_crash"),
        ("check_signature", "runtime_crash"),
        ("sigmoid", "runtime_crash"),
    ],
)
def test_a_signal_handler_is_known_by_a_whole_word_of_its_name(function, outcome):
    assert last_run(SERVING + out_of_the_loop("SystemExit: 1", function) + STOP).outcome == outcome


def test_an_exit_that_follows_from_an_error_is_not_the_cause():
    in_use = "OSError: [Errno 98] Address already in use"
    above = stack(in_use, "uvicorn/server.py startup") + DURING
    assert cause(start() + out_of_the_loop("SystemExit: 1", above=above)).message == in_use


def test_another_apps_loop_makes_no_log_of_vllm():
    from_another_app = "INFO:     Application startup complete.\n" + out_of_the_loop(
        "SystemExit: 3"
    )
    assert analyze_text(from_another_app).outcome == "unrecognized"
