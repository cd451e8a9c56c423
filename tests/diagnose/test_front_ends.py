"""Servers other than uvicorn's: the Rust front end and gRPC. The lines are those of 0.36."""

import json

import pytest

from tests.diagnose.test_signs_of_life import outcome
from tests.disguises import ENVELOPES
from tests.logs import (
    ENGINE,
    ENGINE_DEAD,
    NO_CACHE,
    READY,
    SERVING,
    last_run,
    logged,
    record,
    sample,
    start,
    traceback,
)
from tests.read.test_skipping import reports

MAIN, RUST = "MainProcess pid=1", "RustFrontend pid=9"
LOADED = record(ENGINE, "init engine (profile, create kv cache, warmup model) took 3 s")


def rust(text, level="INFO", time="10:01:00"):
    return record(RUST, text, level, time, "lib.rs:1")


def answer(status, request='POST uri="/v1/completions"', time="10:02:00"):
    fields = f"client=10.0.0.1:200 method={request} version=HTTP/1.1 status={status} latency=1ms"
    return rust(f"HTTP response {fields}", time=time)


def in_colour(line):
    for name in ("client", "method", "uri", "version", "status", "latency"):
        line = line.replace(f" {name}=", f" \x1b[3m{name}\x1b[0m\x1b[2m=\x1b[0m")
    return line


def as_json(status):
    fields = {"method": "POST", "uri": "/v1/completions", "version": "HTTP/1.1", "status": status}
    line = {"asctime": "2026-03-02 10:02:00,1", "levelname": "INFO", "name": "vllm_server"}
    line |= {"process": 9, "message": "HTTP response", "vllm_process_name": "RustFrontend"}
    return json.dumps({**line, "fields": fields | {"latency": "1ms"}}) + "\n"


def launched(mode="forced"):
    selection = record(MAIN, f"Frontend selection: frontend=rust mode={mode}")
    return selection + start(version="0.36.0").replace("APIServer", "MainProcess")


RUST_SERVES = launched() + LOADED + rust("OpenAI server is ready to accept requests")
FAILED = rust("response failed classification=Status code: 500 Internal Server Error", "ERROR")
SIGNALLED = rust("received shutdown signal (SIGTERM), shutting down...", time="10:05:00")
EXITS = rust("process failed with error: invalid TLS configuration", "ERROR")
CAUSES = "\nCaused by these errors (recent errors listed first):\n  1: no key\n  2: no file\n\n"


def faults(text):
    return [(fault.signature, fault.count) for fault in last_run(text).request_faults]


def test_the_causes_below_rusts_error_are_its_message_and_no_tasks_of_slurm():
    run = last_run(launched() + EXITS + CAUSES + "a line of another program\n")
    assert run.root_cause.message.endswith("error: invalid TLS configuration: no key: no file")
    assert (run.outcome, run.events[0].process) == ("startup_failure", "RustFrontend")
    assert "srun" not in run.model_dump_json()


def test_errors_in_one_wrapper_keep_their_own_fingerprints():
    causes = (f"\nCaused by:\n  {cause}\n" for cause in ("no key", "no certificate"))
    first, second = (last_run(launched() + EXITS + cause).root_cause for cause in causes)
    assert first.fingerprint != second.fingerprint


@pytest.mark.parametrize("envelope", ["compose", "slurm-label", "journald"])
def test_the_causes_are_found_inside_an_envelope(envelope):
    run = last_run(ENVELOPES[envelope](sample("rust-port-taken")))
    assert run.root_cause.signature == "http-port-taken"


def test_an_error_without_a_header_is_rusts_only_while_it_starts():
    bare = "Error: failed to create chat/text backends\n\nCaused by:\n    no tokenizer\n"
    assert last_run(launched() + bare).root_cause.message.endswith("no tokenizer")
    assert outcome(start() + bare) == "incomplete"
    assert outcome(RUST_SERVES + bare) == "healthy"


def test_rusts_own_error_is_no_part_of_the_stop_that_it_causes():
    stop = record(ENGINE, "[shutdown] EngineCore: trigger received signal=SIGTERM")
    assert outcome(RUST_SERVES + stop + EXITS) == "runtime_crash"
    assert outcome(RUST_SERVES + SIGNALLED + stop + EXITS) == "healthy"


def test_the_python_front_end_is_not_offered_where_rust_is_required():
    def variables(mode):
        return [fix.set for fix in last_run(launched(mode) + EXITS).fixes]

    assert {"VLLM_USE_RUST_FRONTEND": "0"} in variables("forced")
    assert {"VLLM_USE_RUST_FRONTEND": "0"} not in variables("required")


def test_a_fix_of_the_engine_keeps_the_front_end():
    failed = logged(ENGINE, "EngineCore failed to start.", NO_CACHE, "run_engine_core")
    commands = [fix.command for fix in last_run(launched() + failed).fixes if fix.command]
    assert commands
    assert all(command.startswith("VLLM_USE_RUST_FRONTEND=1 ") for command in commands)


def test_a_signal_to_rust_does_not_show_that_the_start_was_over():
    assert outcome(launched() + SIGNALLED) == "startup_failure"


def test_stdout_alone_lacks_rusts_ready_line():
    assert outcome(launched() + LOADED) == "healthy"
    assert outcome(launched() + rust("starting vLLM server") + LOADED) == "incomplete"


def test_stderr_alone_lacks_the_record_that_the_signal_was_the_launchers():
    died = "RuntimeError: Engine core process EngineCore died unexpectedly."
    stderr = rust("OpenAI server is ready to accept requests") + SIGNALLED
    assert outcome(stderr) == "healthy"
    lost = traceback(died, "<module>", "wait_for_completion_or_failure")
    assert outcome(stderr + lost) == "runtime_crash"


def test_rusts_answers_are_counted_once_and_show_life():
    failing = RUST_SERVES + (FAILED + answer(500)) * 3
    assert faults(failing) == [("answers-keep-failing", 3)]
    assert faults(failing + answer(200)) == [("answers-fail-unexplained", 3)]
    assert faults(RUST_SERVES + FAILED * 2) == [("answers-fail-unexplained", 2)]
    assert faults(RUST_SERVES + answer(404)) == [("requests-all-refused", 1)]
    error = RUST_SERVES + logged(ENGINE, "Oh.", "KeyError: 1")
    assert (outcome(error), outcome(error + answer(200))) == ("runtime_crash", "healthy")
    assert outcome(RUST_SERVES + FAILED + answer(503, 'GET uri="/health"')) == "runtime_crash"


def test_rusts_statistics_show_a_hang():
    rates = "Avg prompt tput: 0.0 toks/s, Avg generation tput: 0.0 toks/s, Reqs Running: {}"
    assert faults(RUST_SERVES + rust(rates.format(1))) == [("engine-stands-still", 1)]
    assert faults(RUST_SERVES + rust(rates.format(0))) == []


def test_an_answer_that_rust_quotes_is_no_error():
    said = 'completions{request_id=a}: generated response output="Engine loop is not running"'
    assert outcome(RUST_SERVES + rust(said, "WARNING")) == "healthy"


@pytest.mark.parametrize("spelled", [answer, lambda status: in_colour(answer(status)), as_json])
def test_skipping_loses_none_of_rusts_answers(spelled):
    flood = spelled(404) * 400
    text = RUST_SERVES + flood + spelled(500) + flood + spelled(500) + spelled(200) + flood
    (off, portable, fast), skipped = reports(text.encode())
    assert off == portable == fast
    assert skipped[1] > 0
    assert [f.signature for f in off.runs[-1].request_faults] == ["answers-fail-unexplained"]


def test_an_access_line_without_its_phrase_is_an_answer_too():
    """vLLM's JSON logging writes them so."""
    line = '10.0.0.1:40000 - "POST /v1/completions HTTP/1.1" {}\n'
    refused = line.format(404) * 400
    (off, portable, fast), _ = reports(
        f"{start()}{READY}{refused}{line.format(200)}{refused}".encode()
    )
    assert off == portable == fast
    assert off.runs[-1].request_faults == []


def test_a_proxys_answer_without_a_phrase_does_not_save_the_engine():
    proxy = '10.0.0.1 - - [02/Mar/2026:10:00:31 +0000] "POST /v1/completions HTTP/1.1" 200 612\n'
    assert outcome(SERVING + logged(ENGINE, "Oh.", "KeyError: 1") + proxy) == "runtime_crash"


def test_a_grpc_server_is_ready_without_uvicorn():
    loaded = start().replace("APIServer", "MainProcess") + LOADED
    assert outcome(loaded) == "incomplete"
    assert outcome(loaded + record(MAIN, "vLLM gRPC server started on 0.0.0.0:1")) == "healthy"


@pytest.mark.parametrize(
    ("time", "verdict"), [("10:03:01", "healthy"), ("10:04:00", "runtime_crash")]
)
def test_a_stop_does_not_excuse_a_death_long_before_it(time, verdict):
    stopped = record(ENGINE, "[shutdown] EngineCore: trigger received signal=SIGTERM")
    died = logged(MAIN, "AsyncLLM output_handler failed.", ENGINE_DEAD, time="10:03:00")
    asked = record(MAIN, "Shutting down vLLM gRPC server...", time=time)
    assert outcome(SERVING + stopped + died + asked) == verdict
