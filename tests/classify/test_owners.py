"""Whose lines and errors these are, and whether they are vLLM's at all."""

import pytest

from tests.logs import (
    API,
    ENGINE,
    NO_CACHE,
    OOM,
    SERVING,
    WRAPPER,
    access,
    cause,
    last_run,
    logged,
    raw,
    record,
    start,
    traceback,
)
from vllm_triage import analyze_text

OTHER_APP = "INFO:     Started server process [99]\nINFO:     Application startup complete.\n"
OTHER_STOP = "INFO:     Shutting down\nINFO:     Finished server process [99]\n"


def test_another_apps_start_does_not_make_vllm_ready():
    assert (
        last_run(start() + OTHER_APP + access("POST /predict", 200, None)).outcome == "incomplete"
    )
    assert last_run(start() + OTHER_APP.replace("99", "1")).outcome == "healthy"


def test_another_apps_answers_and_stop_do_not_save_vllm():
    error = record(ENGINE, OOM, "ERROR")
    text = SERVING + OTHER_APP + error + access("POST /predict", 200, None)
    assert last_run(text).outcome == "runtime_crash"
    run = last_run(SERVING + OTHER_APP + OTHER_STOP)
    assert (run.outcome, run.ended) == ("healthy", False)


def test_an_app_that_fails_before_it_names_its_pid_does_not_fail_vllms_start():
    def app(error):
        return traceback(error, "<module>", "run").replace("vllm/mod.py", "uvicorn/main.py")

    missing = app("ModuleNotFoundError: No module named 'gateway'")
    assert last_run(start() + missing).outcome == "incomplete"
    # An app that embeds the engine has no APIServer.
    embedded = start().replace("(APIServer pid=1) ", "")
    assert last_run(embedded + missing).outcome == "startup_failure"


def test_a_sibling_that_ray_flushes_late_opens_no_run():
    def engine(pid, time):
        opening = "Initializing a V1 LLM engine (v0.9.2) with config: model='m'"
        done = "init engine (profile, create kv cache, warmup model) took 9 s"
        return record(f"Rollout pid={pid}", f"{opening}\n{done}", time=time)

    opening = engine(1, "10:00:00").partition("\n")[0] + "\n"
    failed = opening + logged("Rollout pid=1", "EngineCore failed to start.", NO_CACHE)
    failed += traceback(WRAPPER, "<module>", "from_engine_args")
    flushed = analyze_text(failed + engine(2, "10:00:01"))
    assert [run.outcome for run in flushed.runs] == ["startup_failure"]
    again = analyze_text(failed + engine(2, "10:05:00"))
    assert [run.outcome for run in again.runs] == ["startup_failure", "healthy"]


@pytest.mark.parametrize(
    "text",
    [
        'Traceback (most recent call last):\n  File "vllm/config/model.py", line 5, in check\nOddError: no\n',
        'Traceback (most recent call last):\n  File "C:\\src\\vllm\\engine\\llm_engine.py", line 5, in f\nOddError: no\n',
        "".join(f"2026-03-02 10:00:00,001 - app - ERROR - {line}\n" for line in traceback("OddError: no").splitlines()),
        "test_a.py:9: in test_a\n    llm = LLM(m)\nvllm/entrypoints/llm.py:5: in __init__\n    f()\nE   OddError: no\n",
        "/venv/site-packages/vllm/config.py in check(self)\n--> 5 f()\n\nOddError: no\n",
    ],
    ids=["relative", "windows", "own prefix", "pytest", "notebook"],
)  # fmt: skip
def test_a_traceback_through_vllm_is_vllms(text):
    run = last_run(text)
    assert (run.root_cause.message, run.notes) == ("OddError: no", [])


def test_a_script_in_a_folder_called_vllm_is_not_vllm():
    text = 'Traceback (most recent call last):\n  File "/home/a/vllm/plot.py", line 5, in <module>\nKeyError: 1\n'
    assert analyze_text(text).outcome == "unrecognized"


def test_a_traceback_without_frames_is_diagnosed_and_said_to_be_unattributed():
    run = last_run("Traceback (most recent call last):\nOddError: no\n")
    assert run.root_cause.message == "OddError: no"
    assert run.notes[0].startswith("Nothing in this text shows")


@pytest.mark.parametrize(
    "text",
    [
        traceback("openai.APIConnectionError: Connection error.", "<module>", package="openai"),
        traceback("requests.exceptions.ConnectionError: Max retries exceeded with url: /v1/completions", "<module>", package="app"),
        "curl: (7) Failed to connect to localhost port 8000: Connection refused\n",
        '{"object":"error","message":"no","type":"InternalServerError","param":null,"code":500}\n',
    ],
)  # fmt: skip
def test_a_clients_error_asks_for_the_servers_log(text):
    report = analyze_text(text)
    assert report.outcome == "unrecognized"
    assert "Fetch the server's log" in report.notes[0]


def test_vllms_own_client_asks_for_it_too():
    run = last_run(traceback("ValueError: no", "<module>", package="vllm/benchmarks/serve"))
    assert run.outcome == "incomplete"
    assert "Fetch the server's log" in run.stall.explanation


@pytest.mark.parametrize(
    "prose",
    [
        "I tried it twice.",
        "\nAny idea what is going on?",
        "\nThe same error happens on the nightly.",
        "请问这是什么原因",
        "Does vllm support this model?",
        "Bonjour, comment corriger cela ?",
        "Could you take a look",
        "How do you fix this?",
        "Why is it not running?",
        "It works with 0.6.3.",
        "Tried reinstalling, no luck.",
        "\nhow to fix it",
        "\nNot sure what is going on here.",
        "\nvllm version: 0.7.3",
        "\nEnvironment:",
        "---",
        "### Before submitting a new issue...",
    ],
)
def test_a_reporters_prose_is_no_part_of_the_message(prose):
    assert cause(traceback("OddError: no") + prose + "\n").message == "OddError: no"


@pytest.mark.parametrize(
    "more",
    [
        "\nYou can update the package with pip.",
        "\nThe call was made at:",
        "\nNothing is at /models/m",
        "Did you mean the other one?",
        "Is the driver installed?",
        "The two shapes differ.",
    ],
)
def test_a_librarys_further_lines_are(more):
    message = f"OddError: no\n{more}"
    assert cause(traceback(message)).message == message


def test_a_message_that_is_always_one_line_has_no_second_paragraph():
    assert cause(traceback("KeyError: 1") + "\nVersion 2 has it too\n").message == "KeyError: 1"


@pytest.mark.parametrize("error", ["KeyError: 'w2'", "IndexError: list index out of range"])
@pytest.mark.parametrize("prose", ["Version 2 has it too", "The model is Qwen3-8B on 2 GPUs."])
def test_nor_does_a_sentence_follow_right_below_it(error, prose):
    assert cause(traceback(error) + prose + "\n").message == error


@pytest.mark.parametrize(
    "message",
    [
        "ModuleNotFoundError: No module named 'x'\nPlease run pip install x first.",
        "torch.OutOfMemoryError: CUDA out of memory.\nTried to allocate 1.00 GiB.",
    ],
)
def test_advice_or_a_wrapped_end_below_such_a_message_stays(message):
    assert cause(traceback(message)).message == message


def test_a_server_that_started_again_without_its_banner_is_not_another_program():
    dead = logged("APIServer pid=900", "AsyncLLM output_handler failed.", OOM, "output_handler")
    assert last_run(SERVING + dead).outcome == "runtime_crash"
    assert (
        last_run(SERVING + dead + raw(API, 'INFO: 1:1 - "POST /v1/x HTTP/1.1" 200 OK')).outcome
        == "healthy"
    )


@pytest.mark.parametrize(
    "text",
    [
        "FAILED tests/test_a.py::test_a[x] - vllm.v1.engine.exceptions.EngineDeadError: no\n",
        "E       vllm.v1.engine.exceptions.EngineDeadError: no\n",
        traceback("OddError: no", "engine_step").replace('"', "&quot;"),
        "12:00 [main] EngineCore encountered a fatal error.\nOddError: no\n",
        logged(None, "OddError('no')", "", "run_engine_loop").rstrip().rpartition("\n")[0],
    ],
    ids=["pytest's summary", "pytest's mark", "entities", "own log format", "cut below its repr"],
)
def test_an_error_is_found_in_another_tools_layout(text):
    run = last_run(text)
    assert run.outcome == "runtime_crash"
    assert run.root_cause.message.endswith("Error: no")
