"""Logs in which other programs, other launches or odd orderings surround vLLM's own lines."""

import pytest

from tests.logs import (
    ANSWERED,
    API,
    NO_CACHE,
    OFFLINE,
    OOM,
    READY,
    SAMPLES,
    SERVING,
    cause,
    crash,
    failed_start,
    last_run,
    outcomes,
    raw,
    record,
    sample,
    start,
    traceback,
)
from vllm_triage import analyze_text

ENGINE_GONE = record(
    None,
    "Engine core proc EngineCore died unexpectedly, shutting down client.",
    "ERROR",
    "11:00:00",
)
BENCHMARK = record(None, "Automatically detected platform cuda.", time="11:30:00") + traceback(
    "ValueError: Initial test run failed", "<module>", "benchmark", package="vllm/benchmarks/serve"
)
BROKEN_IMPORT = traceback(
    "ImportError: libcudart.so.12: cannot open shared object file", "<module>"
)


def test_a_proxys_ready_line_does_not_bring_a_dead_engine_back():
    run = last_run(failed_start() + "INFO:     Application startup complete.\n")
    assert (run.outcome, run.root_cause.message) == ("startup_failure", NO_CACHE)


def test_a_relaunch_that_dies_before_its_banner_is_a_run_of_its_own():
    assert outcomes(SERVING + BROKEN_IMPORT) == ["healthy", "startup_failure"]
    assert "libcudart" in cause(failed_start() + BROKEN_IMPORT).message


@pytest.mark.parametrize("name", ["kv-cache-too-small", "hub-rate-limit", "port-taken"])
def test_a_benchmark_that_finds_no_server_is_not_blamed(name):
    assert cause(sample(name) + BENCHMARK).signature == cause(sample(name)).signature


def test_a_benchmark_that_fails_beside_a_server_leaves_it_healthy():
    assert outcomes(SERVING + BENCHMARK) == ["healthy"]


@pytest.mark.parametrize(
    "name", ["length-above-model-limit", "git-lfs-pointer", "kv-cache-too-small"]
)
def test_stderr_written_before_stdout_is_still_one_launch(name):
    streams = [SAMPLES / f"recorded/streams/{name}.{suffix}" for suffix in ("err", "out")]
    (run,) = analyze_text("".join(path.read_bytes().decode() for path in streams)).runs
    assert run.root_cause.signature == cause(sample(name)).signature
    assert run.environment.vllm_version == "0.35.0"


def test_a_shell_that_cannot_find_vllm_is_a_startup_failure():
    assert cause("job.sh: line 12: vllm: command not found\n").signature == "vllm-not-installed"


def test_an_abort_while_a_finished_script_exits_is_no_crash():
    done = "Processed prompts: 100%|##| 8/8 [00:03<00:00]\n"
    abort = "terminate called without an active exception\nAborted (core dumped)\n"
    assert last_run(OFFLINE + done + abort).outcome == "healthy"


def test_an_engine_that_vanishes_in_the_middle_of_a_batch_is_a_crash():
    bar = "Processed prompts: {}%|##| 4/8 [00:03<00:03]\n"
    assert last_run(OFFLINE + bar.format(" 50") + ENGINE_GONE).outcome == "runtime_crash"
    assert last_run(OFFLINE + bar.format(100) + ENGINE_GONE).outcome == "healthy"


def test_an_engine_that_slurm_stops_first_did_not_crash():
    limit = "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-03-02T{} DUE TO TIME LIMIT ***\n"
    assert last_run(SERVING + ENGINE_GONE + limit.format("11:00:01")).outcome == "healthy"
    assert last_run(SERVING + ENGINE_GONE + limit.format("15:00:00")).outcome == "runtime_crash"


def test_an_unknown_loggers_margin_is_learnt():
    text = "".join(
        f"2026-03-02 10:00:{n % 60:02},001 - launcher - INFO - {line}\n"
        for n, line in enumerate(failed_start().splitlines())
    )
    assert cause(text).signature == "no-memory-for-kv-cache"


def test_an_error_that_a_script_caught_and_printed_is_found():
    found = cause(start() + f"Failed to load the model: {NO_CACHE.partition(': ')[2]}\n")
    assert found.signature == "no-memory-for-kv-cache"


def test_the_end_of_an_older_server_in_the_same_file_is_not_this_ones():
    older = raw(
        "APIServer pid=900", "INFO:     Shutting down\nINFO:     Finished server process [900]"
    )
    run = last_run(start() + older + READY + ANSWERED + crash())
    assert (run.outcome, run.root_cause.message) == ("runtime_crash", OOM)


def test_a_chain_whose_first_link_has_no_frames_ends_the_launch():
    run = last_run(sample("hub-rate-limit"))
    assert run.ended
    assert [event.role for event in run.events] == ["root"]


def test_a_tail_that_shows_only_a_shutdown_asks_for_more():
    answer = record(API, "Engine 000: Avg prompt throughput: 0.0 tokens/s")
    stop = "INFO:     Shutting down\nINFO:     Finished server process [7]\n"
    assert "begins late" in last_run(answer + stop).notes[0]
    assert last_run(answer + record(API, "Shutting down FastAPI HTTP server.") + stop).notes == []


def test_an_excerpt_with_a_failed_request_alone_is_of_a_server_that_was_up():
    failed = traceback("ValueError: too long", "run_asgi", "create_completion")
    assert outcomes(raw(API, "ERROR:    Exception in ASGI application\n" + failed)) == ["healthy"]


def test_a_shells_notice_gets_no_time_from_an_older_line():
    killed = "run.sh: line 9: 1 Killed                  vllm serve acme/m\n"
    found = cause(SERVING + record(API, "Engine 000: idle", time="10:30:00") + killed)
    assert (found.signature, found.seconds) == ("process-killed", None)
