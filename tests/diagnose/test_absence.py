"""A vLLM that logs no death, but is shown to be gone by a later line."""

import pytest

from tests.diagnose.test_signs_of_life import (
    ASKED,
    ENGINE_GONE,
    FINISHED,
    MAIN,
    UNDER_WAY,
    WORKER,
    bar,
)
from tests.logs import (
    ANSWERED,
    API,
    ENGINE,
    ENGINE_DEAD,
    OFFLINE,
    READY,
    SERVING,
    last_run,
    logged,
    record,
    stack,
    start,
)

LEAKED = (
    "/usr/lib/python3.12/multiprocessing/resource_tracker.py:254: UserWarning: resource_tracker: "
    "There appear to be 1 leaked semaphore objects to clean up at shutdown\n"
)
CLOSING = {
    "python": LEAKED,
    "torch": "[rank0]:[W302 10:05:00.1 ProcessGroupNCCL.cpp:1496] Warning: WARNING: "
    "destroy_process_group() was not called before program exit, which can leak resources.\n",
    "old-torch": "[rank0]:[W302 10:05:00.1 ProcessGroupNCCL.cpp:1250] Warning: WARNING: "
    "process group has NOT been destroyed before we destruct ProcessGroupNCCL.\n",
    "nanobind": "nanobind: leaked 2 instances!\n",
    "other-rank": "[rank1]:[W302 10:05:00.1 ProcessGroupNCCL.cpp:1662] Failed to check the flag on "
    "TCPStore, (maybe TCPStore server has shut down too early)\n",
    "engine": record("", "EngineCore exiting.", "DEBUG", "10:05:00"),
    "worker": record(WORKER, "Parent process exited, terminating worker", time="10:05:00"),
}
GONE = "gone-without-a-word"


def refused(port):
    error = (
        f"requests.exceptions.ConnectionError: HTTPConnectionPool(host='localhost', port={port}): "
        "Max retries exceeded with url: /v1/completions ([Errno 111] Connection refused)"
    )
    return stack(error, MAIN, "requests/adapters.py send")


def verdict(text, **options):
    run = last_run(text, **options)
    return run.outcome, run.root_cause and run.root_cause.signature


@pytest.mark.parametrize("closing", CLOSING.values(), ids=CLOSING)
@pytest.mark.parametrize(
    ("before", "outcome"),
    [(start(), "startup_failure"), (SERVING, "runtime_crash"), (UNDER_WAY, "runtime_crash")],
    ids=["starting", "serving", "mid-batch"],
)
def test_an_exit_with_work_left_is_a_death(before, outcome, closing):
    run = last_run(before + closing)
    cause = run.root_cause
    assert (run.outcome, cause.signature, cause.confidence) == (outcome, GONE, "low")
    assert cause.line == before.count("\n") + 1


@pytest.mark.parametrize(
    "log",
    [
        FINISHED + LEAKED,
        OFFLINE + LEAKED,
        OFFLINE + bar(0) + bar(25) + LEAKED,
        UNDER_WAY + "an answer\n" * 20 + LEAKED,
        SERVING + ASKED + LEAKED,
        SERVING + LEAKED + ANSWERED,
        SERVING + LEAKED + record(API, "Avg prompt throughput: 0.0 tokens/s", time="10:09:00"),
        start() + LEAKED + READY,
        READY + ANSWERED + LEAKED,
    ],
    ids=[
        *("finished", "no-bar", "four-samples", "printed-results", "stopped", "answered-later"),
        *("logged-later", "ready-later", "excerpt"),
    ],
)
def test_an_exit_that_is_explained_or_outlived_is_none(log):
    assert verdict(log) == ("healthy", None)


def test_a_known_ending_says_more_than_the_exit():
    assert verdict(SERVING + LEAKED, exit_code=137) == ("runtime_crash", "ended-by-sigkill")
    assert verdict(UNDER_WAY + LEAKED, exit_code=0) == ("healthy", None)


def test_the_exit_is_found_below_a_flood_of_answers():
    assert verdict(SERVING + ANSWERED * 5_000 + LEAKED) == ("runtime_crash", GONE)


@pytest.mark.parametrize(
    "error",
    [
        refused(8000),
        stack("RuntimeError: vLLM server exited with code 1", MAIN),
        stack("RuntimeError: vllm worker crashed", MAIN),
        stack(
            "subprocess.CalledProcessError: Command '['vllm', 'serve', 'm']' returned non-zero "
            "exit status 1.",
            MAIN,
        ),
        stack(
            "RuntimeError: Failed to run the backend: Command 'vllm serve m' returned non-zero "
            "exit status 1.",
            MAIN,
        ),
        stack(
            "openai.InternalServerError: Error code: 500 - EngineCore encountered an issue.",
            MAIN,
            "openai/_base_client.py request",
        ),
    ],
    ids=["refused", "exited", "crashed", "launcher", "wrapped", "quoted"],
)
def test_a_program_that_finds_the_server_gone_is_believed_until_it_answers(error):
    assert verdict(SERVING + error) == ("runtime_crash", GONE)
    assert verdict(SERVING + error + ANSWERED) == ("healthy", None)
    assert verdict(SERVING + ASKED + error) == ("healthy", None)


@pytest.mark.parametrize(
    "log",
    [
        SERVING + refused(6379),
        start() + READY + refused(8000),
        start(arguments=", 'port': 9000") + READY + ANSWERED + refused(8000),
        SERVING + stack("RuntimeError: vLLM server exited with code 0", MAIN),
        SERVING + stack("RuntimeError: the judge server exited with code 1", MAIN),
    ],
    ids=["other-port", "never-answered", "wrong-port", "exit-0", "other-server"],
)
def test_a_complaint_about_something_else_kills_nothing(log):
    assert verdict(log) == ("healthy", None)


def test_a_log_that_ends_in_a_batch_says_so():
    assert any("middle of a batch" in note for note in last_run(UNDER_WAY).notes)
    assert not last_run(FINISHED).notes


def test_a_server_whose_engine_alone_was_signalled_has_crashed():
    signalled = record(ENGINE, "[shutdown] EngineCore: trigger received signal=SIGTERM")
    asked = record(API, "[shutdown] API server: shutdown triggered")
    lost = logged(API, "AsyncLLM output_handler failed.", ENGINE_DEAD, "output_handler")
    assert verdict(SERVING + signalled + lost) == ("runtime_crash", "engine-stopped-alone")
    assert verdict(SERVING + signalled + asked + lost) == ("healthy", None)


CAUGHT = "Error during generation: AssertionError: odd state"


@pytest.mark.parametrize("glue", ["", "\n"], ids=["glued", "next-line"])
def test_an_error_that_a_script_only_prints_ends_the_batch_that_it_breaks_into(glue):
    log = f"{UNDER_WAY.rstrip()}{glue}{CAUGHT}\n"
    run = last_run(log + bar(40))
    assert (run.outcome, run.root_cause.message) == ("runtime_crash", CAUGHT)
    assert verdict(log + bar(41) + bar(42)) == verdict(log + bar(100)) == ("healthy", None)


@pytest.mark.parametrize("before", [FINISHED, OFFLINE + bar(25)], ids=["finished", "four-samples"])
def test_what_a_script_prints_of_its_results_is_no_error(before):
    assert verdict(f"{before}{CAUGHT}\n") == ("healthy", None)


def probe(port):
    return f"curl: (7) Failed to connect to localhost port {port} after 0 ms: Connection refused\n"


def test_a_probe_that_finds_no_server_where_one_had_answered_shows_it_gone():
    assert verdict(SERVING + probe(8000)) == ("runtime_crash", GONE)


@pytest.mark.parametrize(
    "text",
    [
        SERVING + probe(9090),
        SERVING + probe(8000) + ANSWERED,
        SERVING + probe(8000) + record(API, "Avg prompt throughput: 0.0", time="10:09:00"),
        SERVING + ASKED + probe(8000),
        start() + probe(8000) + READY + ANSWERED,
        start() + READY + probe(8000),
    ],
    ids=["other-port", "answered", "logged-on", "stopped", "waiting", "never-answered"],
)
def test_other_probes_show_nothing(text):
    assert verdict(text) == ("healthy", None)


def engine_of(version):
    return OFFLINE.replace("v0.11.0", f"v{version}")


ENGINE_STOPS = record(ENGINE, "Shutdown initiated (timeout=0)")


@pytest.mark.parametrize(
    ("version", "stop", "outcome"),
    [
        ("0.18.0", "", "runtime_crash"),
        ("0.18.0", ENGINE_STOPS, "healthy"),
        ("0.17.0", "", "healthy"),
    ],
)
class TestAnEngineThatWouldHaveLoggedItsStop:
    def test_of_a_script_without_bars(self, version, stop, outcome):
        assert last_run(engine_of(version) + stop + ENGINE_GONE).outcome == outcome

    def test_of_a_headless_node(self, version, stop, outcome):
        launched = record(None, "Launching 1 data parallel engine(s) in headless mode, with a.")
        orphaned = record("Worker pid=9", "Parent process exited, terminating worker queues")
        assert last_run(launched + engine_of(version) + stop + orphaned).outcome == outcome


def test_what_python_ignores_at_exit_does_not_hide_the_error_that_a_script_printed():
    printed = "2026-03-02 10:04:00,953 - root - ERROR - Evaluation failed: no such block\n"
    ignored = "Exception ignored in: <function LLMEngine.__del__ at 0x7f>\n"
    ignored += stack("TypeError: gone", "vllm/engine/llm_engine.py __del__")
    assert (
        "no such block"
        in last_run(OFFLINE + bar(0) + printed + bar(0) + ignored).root_cause.message
    )
    assert last_run(OFFLINE + bar(0) + ignored).outcome == "healthy"


@pytest.mark.parametrize(
    "error",
    [
        "ConnectionResetError: [Errno 104] Connection reset by peer",
        "aiohttp.client_exceptions.ClientPayloadError: Response payload is not completed",
    ],
)
def test_a_benchmark_whose_connection_breaks_shows_the_server_gone(error):
    broken = stack(error, "vllm/benchmarks/lib/endpoint_request_func.py send")
    assert verdict(SERVING + broken) == ("runtime_crash", GONE)


@pytest.mark.parametrize(
    ("stop", "is_advised"),
    [
        ("slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-03-02T11:00:00 DUE TO TIME LIMIT ***", True),
        ("slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-03-02T11:00:00 ***", False),
    ],
)  # fmt: skip
def test_a_stop_that_cuts_a_batch_short_is_healthy_but_says_so(stop, is_advised):
    def stopped_at(done):
        return last_run(f"{OFFLINE}Processed prompts: {done}%|##| {done}/100 [09:00<]\n{stop}\n")

    run = stopped_at(43)
    (note,) = run.notes
    assert (run.outcome, "at 43/100" in note, "more time" in note) == ("healthy", True, is_advised)
    assert not stopped_at(100).notes
