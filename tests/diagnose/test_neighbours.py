"""What stands above a fatal error, or breaks into it, neither claims nor swallows it."""

import pytest

from tests.diagnose.test_signs_of_life import GENERATE, MAIN, UNDER_WAY, outcome
from tests.logs import API, ENGINE, OFFLINE, SERVING, last_run, logged, raw, record, stack

LOADING = record(None, "Initializing a V0 LLM engine (v0.7.3) with config: model='m'")
FATAL = "OddError: unlucky"
IGNORED = "Exception ignored in: <function Pool.__del__ at 0x7f>\n"
NOISE = stack("AttributeError: no pool", "acme/pool.py __del__")
ABOVE = {
    "script's-line": "Generating the answer for request 5\n",
    "heading-alone": IGNORED,
    "ignored-then-colon": f"{IGNORED}{NOISE}Batch 3:\n",
    "thread-then-colon": f"Exception in thread Thread-2:\n{NOISE}It failed with:\n",
    "exception-group": (
        f"{IGNORED}  + Exception Group Traceback (most recent call last):\n"
        '  |   File "/app/watch.py", line 7, in poll\n'
        "  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)\n"
    ),
    "broken-excepthook": f"Error in sys.excepthook:\n{NOISE}\nOriginal exception was:\n",
}


@pytest.mark.parametrize("above", ABOVE.values(), ids=ABOVE)
@pytest.mark.parametrize(
    ("before", "frame", "expected"),
    [
        (LOADING, "vllm/entrypoints/llm.py __init__", "startup_failure"),
        (UNDER_WAY, GENERATE, "runtime_crash"),
    ],
    ids=["start", "batch"],
)
def test_a_traceback_from_the_programs_top_is_its_end(above, before, frame, expected):
    run = last_run(before + above + stack(FATAL, MAIN, frame))
    assert (run.outcome, run.root_cause.message) == (expected, FATAL)


@pytest.mark.parametrize(
    "death", ["Segmentation fault (core dumped)", "free(): invalid pointer", "Killed"]
)
@pytest.mark.parametrize(
    "cut", ["Traceback (most recent call last):", 'File "/app/watch.py", line 7, in poll']
)
def test_an_unfinished_traceback_does_not_take_a_death_for_a_frame(cut, death):
    run = last_run(f"{SERVING}{cut}\n{death}\n")
    assert (run.outcome, run.root_cause.message) == ("runtime_crash", death)


def test_a_progress_bar_among_the_frames_is_no_exception():
    top = stack("Set_one:   3%|#   | 14/544 [1:29<51:53, 3.4s/q]", MAIN)
    assert outcome(OFFLINE + top + stack(FATAL, GENERATE, top=False)) == "runtime_crash"


STOPPED = (
    SERVING
    + record(API, "Shutting down FastAPI HTTP server.", time="10:00:40")
    + raw(API, "INFO:     Shutting down")
)


def step_fails(process=ENGINE, time="10:00:41"):
    return logged(
        process, "EngineCore encountered a fatal error.", FATAL, "run_busy_loop", time=time
    )


def test_a_stop_excuses_an_engine_that_fails_as_it_goes():
    assert outcome(STOPPED + step_fails()) == "healthy"


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (step_fails(time="08:00:00"), "runtime_crash"),
        (step_fails("EngineCore pid=9000"), "runtime_crash"),
        (stack(FATAL, MAIN, GENERATE), "runtime_crash"),
        (logged(ENGINE, "EngineCore failed to start.", FATAL, time="10:00:41"), "startup_failure"),
    ],
    ids=["earlier-time", "another-engine", "script", "start"],
)  # fmt: skip
def test_a_stop_does_not_excuse_what_is_pasted_below_it(later, expected):
    assert outcome(STOPPED + later) == expected


@pytest.mark.parametrize("error", ["OddError: the helper failed:", 'OddError: \n"""'])
def test_a_requests_error_may_quote_a_traceback(error):
    failed = stack(error, "uvicorn/protocols/http/h11_impl.py run_asgi")
    quoted = stack(FATAL, "vllm/helper.py work")
    assert (
        outcome(f"{SERVING}ERROR:    Exception in ASGI application\n{failed}{quoted}") == "healthy"
    )


def test_an_ignored_error_may_show_the_programs_top_frame():
    ignored = IGNORED + stack("RuntimeError: generator ignored GeneratorExit", MAIN)
    assert outcome(UNDER_WAY + ignored) == "healthy"
