"""Starts that follow each other with no banner between them, and repeats that are no start."""

import re

import pytest

from tests.logs import (
    ANSWERED,
    API,
    ENGINE,
    NO_CACHE,
    OOM,
    READY,
    SERVING,
    WRAPPER,
    crash,
    failed_start,
    logged,
    raw,
    record,
    sample,
    start,
    traceback,
)
from vllm_triage import analyze_text

OF_STDOUT = r"(?:INFO|WARNING|ERROR) \d\d-\d\d|HTTP/1"
FILTERS = {"stderr": OF_STDOUT, "warnings": r"INFO \d\d-\d\d"}
SAMPLES = ["kv-cache-too-small", "length-above-model-limit", "no-compiler", "healthy-then-ctrl-c"]
BAR = "Loading safetensors checkpoint shards: {:3}% Completed | 0/2 [00:00<?, ?it/s]\n"
LAST_WORDS = traceback(WRAPPER, "<module>", "wait_for_engine_startup")
SERVERS_LAST_WORDS = LAST_WORDS.replace("mod.py", "entrypoints/cli/serve.py")
PROTOBUF = "AttributeError: 'MessageFactory' object has no attribute 'GetPrototype'\n"


def without(pattern, text):
    return "".join(line for line in text.splitlines(True) if not re.search(pattern, line))


def verdicts(text):
    runs = analyze_text(text).runs
    return [(run.outcome, run.root_cause and run.root_cause.signature) for run in runs]


def outcomes(text):
    return [outcome for outcome, _ in verdicts(text)]


def engine_fails(error, engine=ENGINE):
    frames = traceback(error, "run_engine_core", "_initialize_kv_caches")
    return raw(engine, f"Process EngineCore:\n{frames}")


@pytest.mark.parametrize("kept", FILTERS)
@pytest.mark.parametrize("second", SAMPLES)
@pytest.mark.parametrize("first", SAMPLES[::3])
def test_each_start_keeps_its_verdict_without_a_banner(first, second, kept):
    before, after = (without(FILTERS[kept], sample(name)) for name in (first, second))
    after = after.replace("pid=", "pid=7").replace(" 12-25 ", " 12-26 ")
    assert verdicts(before + after) == verdicts(before) + verdicts(after)


def test_a_container_restarts_with_the_same_pids():
    first, second = (engine_fails(e) + raw(API, SERVERS_LAST_WORDS) for e in (NO_CACHE, OOM))
    up = raw(API, "INFO:     Started server process [1]") + READY
    assert verdicts(first + second + up) == [*verdicts(first), *verdicts(second), ("healthy", None)]
    assert verdicts(first) != verdicts(second)


def test_a_server_that_was_killed_in_silence_starts_again():
    again = engine_fails(NO_CACHE) + raw(API, SERVERS_LAST_WORDS)
    assert verdicts(SERVING + again) == [("healthy", None), *verdicts(again)]


def test_a_native_crash_of_the_next_start_goes_with_it():
    again = without(FILTERS["warnings"], sample("cpu-illegal-instruction"))
    assert verdicts(SERVING + again) == [("healthy", None), *verdicts(again)]


def test_a_start_with_a_banner_outlives_another_commands_end():
    up = raw(API, "INFO:     Started server process [1]") + READY + ANSWERED
    assert outcomes(start() + "Killed\n" + up) == ["healthy"]


@pytest.mark.parametrize("between", ["Hello.", BAR.format(0)])
def test_a_newcomer_cuts_no_message_short(between):
    first = raw("Worker pid=90", traceback("ValueError: one", "load_model"))
    text = first + raw(ENGINE, between) + raw("Worker pid=90", "two")
    assert analyze_text(text).runs[0].events[0].message == "ValueError: one\ntwo"


def test_a_server_that_loads_weights_again_has_not_restarted():
    error = logged(ENGINE, "Invocation of collective_rpc method failed", OOM, "load_model")
    assert outcomes(SERVING + error + ANSWERED) == ["healthy"]


@pytest.mark.parametrize(
    ("last_words", "then", "expected"),
    [
        (SERVERS_LAST_WORDS, BAR.format(0), ["startup_failure", "incomplete"]),
        (SERVERS_LAST_WORDS, BAR.format(50), ["startup_failure"]),
        # Another rank of the script, and another node of the server.
        (LAST_WORDS, raw("EngineCore pid=71", BAR.format(0)), ["startup_failure"]),
        (SERVERS_LAST_WORDS, engine_fails(OOM, "EngineCore_DP4 pid=9"), ["startup_failure"]),
        # A proxy.
        (SERVERS_LAST_WORDS, "INFO:     Started server process [9]\nINFO:     Application startup complete.\n", ["startup_failure"]),
    ],
)  # fmt: skip
def test_only_a_new_start_ends_a_failed_one(last_words, then, expected):
    assert outcomes(engine_fails(NO_CACHE) + last_words + then) == expected


@pytest.mark.parametrize("before", [PROTOBUF, traceback("KeyError: 1", "hook", package="other")])
def test_the_logos_last_line_is_no_second_paste(before):
    log = sample("kv-cache-too-small")
    log = log[log.index("(APIServer") :]
    run = analyze_text(before + log).runs[-1]
    assert run.environment.vllm_version == "0.35.0"
    assert (run.first_line, run.root_cause.signature) == (1, "kv-cache-too-small")


def test_ranks_that_log_alike_are_no_second_paste():
    first, later = (
        record("", "Automatically detected platform cuda.", time=time)
        for time in ("09:59:58", "09:59:59")
    )
    report = analyze_text(first + PROTOBUF + later + first + failed_start())
    assert [(run.outcome, run.first_line) for run in report.runs] == [("startup_failure", 1)]


def test_of_two_pastes_the_one_with_the_death_counts():
    failed = failed_start()
    chatter = record(ENGINE, "Waiting for the weights.", time="10:00:00") * 50
    longer = failed[: failed.index(f"({ENGINE}) ERROR")] + chatter
    assert outcomes(longer + failed) == ["startup_failure"]


@pytest.mark.parametrize("name", ["healthy-offline-script", "kv-cache-too-small"])
def test_two_handlers_make_no_second_start(name):
    lines = sample(name).splitlines(True)
    doubled = "".join(line * (2 if re.search(OF_STDOUT, line) else 1) for line in lines)
    assert verdicts(doubled) == verdicts(sample(name))


def test_a_kill_on_stderr_counts_for_the_stdout_that_follows():
    stderr = raw(API, "INFO:     Started server process [1]") + READY + "Killed\n"
    assert outcomes(stderr + SERVING.replace(READY, "")) == ["runtime_crash"]


STOPPED = sample("healthy-then-ctrl-c")
NO_SUCH_RELEASE = (
    "Collecting vllm==9\n"
    "ERROR: Could not find a version that satisfies the requirement vllm==9\n"
    "ERROR: No matching distribution found for vllm==9\n"
)
SCRIPT_DIES = traceback("KeyError: 1", "<module>", "generate").replace("mod.", "entrypoints/llm.")


@pytest.mark.parametrize(
    "then",
    [
        NO_SUCH_RELEASE,
        logged("Worker pid=9", "Exception in worker", OOM, "profile_run"),
        SCRIPT_DIES,
    ],
)
def test_what_no_stop_can_cause_is_the_next_launchs(then):
    assert verdicts(STOPPED + then) == [("healthy", None), *verdicts(then)]
    assert outcomes(then) != ["healthy"]


@pytest.mark.parametrize(
    "then",
    [
        "Collecting vllm\nSuccessfully installed vllm-0.35.0\n",
        "Exception ignored in: <function f>\n" + traceback("KeyError: 1", "__del__", "load_model"),
    ],
)
def test_a_stopped_server_stays_healthy(then):
    assert outcomes(STOPPED + then) == ["healthy"]


def test_a_failed_install_hides_no_crash():
    crashed = SERVING + crash() + raw(API, "INFO:     Application shutdown complete.")
    assert verdicts(crashed + NO_SUCH_RELEASE) == verdicts(crashed)


def _v0_front_end_dies():
    lines = (
        "Automatically detected platform cuda.",
        "vLLM API server version 0.7.3",
        "Started engine process with PID 69",
    )
    frames = (
        '  File "/venv/bin/vllm", line 10, in <module>\n'
        '  File "/venv/lib/python3.12/site-packages/vllm/engine/arg_utils.py", line 1127, in create_engine_config\n'
    )
    died = f"Traceback (most recent call last):\n{frames}KeyError: 'rope_type'\n"
    return "".join(record("", line) for line in lines) + died


def _v0_engine_dies(time):
    frame = '  File "/venv/lib/python3.12/site-packages/vllm/engine/multiprocessing/engine.py", line 391, in run_mp_engine\n'
    died = f"Process SpawnProcess-1:\nTraceback (most recent call last):\n{frame}KeyError: 'rope_type'\n"
    return record("", "Automatically detected platform cuda.", time=time) + died


def test_an_engine_that_outlives_its_front_end_is_of_the_same_start():
    (run,) = analyze_text(_v0_front_end_dies() + _v0_engine_dies("10:00:08")).runs
    assert (run.outcome, run.environment.vllm_version) == ("startup_failure", "0.7.3")


@pytest.mark.parametrize(
    "later",
    [
        _v0_engine_dies("10:30:00"),
        _v0_engine_dies("10:00:08") + _v0_engine_dies("10:00:20"),
        _v0_front_end_dies().replace("10:00:00", "10:00:20"),
    ],
)
def test_only_that_one_engine_is_waited_for(later):
    assert len(analyze_text(_v0_front_end_dies() + later).runs) == 2


@pytest.mark.parametrize("first", ["length-above-model-limit", "mistyped-flag", "port-taken"])
@pytest.mark.parametrize("second", ["hub-rate-limit", "healthy-then-ctrl-c"])
def test_a_start_that_failed_in_its_front_end_is_over_on_stderr_too(first, second):
    before, after = (without(OF_STDOUT, sample(name)) for name in (first, second))
    assert verdicts(before + after) == verdicts(before) + verdicts(after)
