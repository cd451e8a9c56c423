"""An error with nothing after it: whose it is decides whether the run died."""

import pytest

from tests.logs import (
    ANSWERED,
    API,
    ENGINE,
    OFFLINE,
    OOM,
    READY,
    SERVING,
    access,
    by_rank,
    cause,
    last_run,
    logged,
    raw,
    record,
    start,
    traceback,
)

WORKER = "Worker_TP0 pid=90"
ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered"
BAR = "Processed prompts: {:3}%|##| 0/4 [00:05<?, ?it/s]\n"
HTTP_STOP = raw(API, "INFO:     Shutting down\nINFO:     Finished server process [1]")
ASKED = record(API, "Shutting down FastAPI HTTP server.", time="10:00:40")
ODD_LINE = record(ENGINE, "OddError: unlucky", "ERROR", "10:00:30", "odd.py:1")


def rule_of(text, **options):
    """The outcome, and the rule that judged the last failure."""
    run = last_run(text, explain=True, **options)
    return run.outcome, run.why.candidates[-1].survival.rule


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (logged(WORKER, "WorkerProc hit an exception.", ILLEGAL, "worker_busy_loop", "execute_dummy_batch"), "broke-the-engine"),
        (logged(API, "AsyncLLM output_handler failed.", "KeyError: 'cmpl-1'", "output_handler") + HTTP_STOP, "broke-the-engine"),
        (ODD_LINE, "engine-fell-silent"),
        (ODD_LINE + HTTP_STOP, "then-it-died"),
        (raw(ENGINE, traceback(OOM, "linear", package="torch")), "engine-fell-silent"),
        (raw(ENGINE, "Exception in thread Thread-1:\n" + traceback("KeyError: 1", "process_input_sockets")), "broke-the-engine"),
        (logged(WORKER, "WorkerProc hit an exception.", "OddError: no", "worker_busy_loop", "odd"), "engine-fell-silent"),
        (logged(ENGINE, "Invocation of wake_up method failed", ILLEGAL), "then-it-died"),
        (logged(API, "Error in chat completion stream generator.", ILLEGAL), "then-it-died"),
        (record(None, "RuntimeError('no heartbeat')", "ERROR", where="client.py:250"), "broke-the-engine"),
        (record(ENGINE, "Dumping input data", "ERROR", where="dump_input.py:9"), "broke-the-engine"),
        (traceback("ValueError: invalid literal", "_deserialize_object", package="ray"), "engine-fell-silent"),
        ("IndexKernel.cu:402: check: block: [0,0,0], thread: [0,0,0] Assertion `a <= b` failed.\n", "engine-fell-silent"),
        ("ModuleNotFoundError: No module named 'cupy'\n", "unplaced-last-word"),
        (access("GET /health", 503), "notice-of-a-death"),
    ],
)  # fmt: skip
def test_the_engines_last_word_is_a_crash(text, rule):
    assert rule_of(SERVING + text) == ("runtime_crash", rule)


def test_a_crash_that_only_silence_shows_has_low_confidence_and_a_note():
    run = last_run(SERVING + record(ENGINE, ILLEGAL, "ERROR"))
    assert (run.root_cause.signature, run.root_cause.confidence) == ("illegal-memory-access", "low")
    assert "neither that vLLM exited nor" in run.notes[0]
    known = last_run(SERVING + record(ENGINE, ILLEGAL, "ERROR"), exit_code=1)
    assert (known.root_cause.confidence != "low", known.notes) == (True, [])


@pytest.mark.parametrize(
    "later",
    [
        pytest.param(ANSWERED, id="a request is answered"),
        pytest.param(access("GET /health", 200) + access("GET /metrics", 200) * 300, id="a health check passes"),
        pytest.param(record(ENGINE, "Reset the counters", time="10:10:00"), id="it logs minutes later"),
        pytest.param(ASKED + HTTP_STOP, id="it is asked to stop"),
    ],
)  # fmt: skip
def test_any_sign_of_life_clears_an_error(later):
    assert last_run(SERVING + ANSWERED * 900 + ODD_LINE + later).outcome == "healthy"


def test_a_failed_health_check_is_cleared_by_one_that_passes():
    checks = access("GET /health", 503) + access("GET /health", 200)
    assert last_run(SERVING + checks).outcome == "healthy"


def test_an_answer_in_flight_does_not_save_an_excerpt():
    died = logged(None, "EngineCore hit an exception:", OOM, "run_engine_core", "step")
    answer = access("POST /v1/completions", 200, None) + access("GET /health", 200, None)
    assert last_run(died + answer).outcome == "runtime_crash"


def test_a_childs_death_in_an_excerpt_of_a_server_is_not_a_script_that_returned():
    gone = record(
        None, "Worker proc VllmWorker-0 died unexpectedly, shutting down executor.", "ERROR"
    )
    assert last_run(access("POST /v1/completions", 200, None) + gone).outcome == "runtime_crash"


def test_the_bar_that_is_drawn_after_the_error_is_no_progress():
    died = traceback("OddError: unlucky", "<module>", "_run_engine")
    assert last_run(OFFLINE + BAR.format(0) + died + BAR.format(0)).outcome == "runtime_crash"
    assert last_run(OFFLINE + BAR.format(0) + died + BAR.format(100)).outcome == "healthy"


def test_a_scripts_last_line_alone_is_its_end():
    assert rule_of(OFFLINE + "OddError: unlucky\n") == ("runtime_crash", "script-fell-silent")


def test_a_scripts_own_bug_is_not_vllms_even_with_its_exit_code():
    bug = traceback("KeyError: 'answer'", "<module>", package="evaluation")
    run = last_run(OFFLINE + BAR.format(100) + bug, exit_code=1)
    assert (run.outcome, run.root_cause) == ("healthy", None)
    assert "a program beside it raised KeyError" in run.notes[0]


def test_a_call_that_the_engine_answered_with_its_workers_error_is_survived():
    relayed = (
        "RuntimeError: Worker failed with error 'no sleep today', please check the stack trace"
    )
    run = last_run(
        OFFLINE
        + logged(WORKER, "WorkerProc hit an exception.", "RuntimeError: no sleep today", "worker_busy_loop")
        + logged(ENGINE, "Invocation of sleep method failed", relayed, "_handle_client_request")
    )  # fmt: skip
    assert run.outcome == "healthy"
    assert run.request_faults[0].message == "RuntimeError: no sleep today"


def test_a_server_that_listed_its_routes_but_never_listened_failed_to_start():
    routes = record(API, "Available routes are:")
    failed = traceback(
        "FileNotFoundError: [Errno 2] No such file or directory", "<module>", "serve_http"
    )
    assert last_run(start() + routes).outcome == "healthy"
    assert last_run(start() + routes + failed).outcome == "startup_failure"


@pytest.mark.parametrize(("stop", "exit_code"), [("", 1), (ASKED + HTTP_STOP, 1), ("", 255)])
def test_an_error_code_is_never_healthy(stop, exit_code):
    assert last_run(SERVING + stop, exit_code=exit_code).outcome == "runtime_crash"


def test_a_server_that_fails_a_request_and_shuts_down_unasked_has_lost_its_engine():
    failed = access("POST /v1/completions", 500)
    found = last_run(SERVING + failed + HTTP_STOP).root_cause
    assert (found.signature, found.confidence) == ("server-shut-down-unasked", "low")
    engine_first = record(ENGINE, "Shutdown initiated (timeout=0)")
    assert last_run(SERVING + failed + engine_first + HTTP_STOP).outcome == "healthy"


def test_a_tail_may_begin_at_the_request_that_failed():
    warned = record(None, "Odd.", "WARNING")
    assert last_run(warned + HTTP_STOP).outcome == "healthy"
    failed = access("POST /v1/completions", 500)
    assert cause(warned + failed + HTTP_STOP).signature == "server-shut-down-unasked"


IDLE = record(API, "Engine 000: Avg prompt throughput: 0.0 tokens/s")


@pytest.mark.parametrize("before", [SERVING, IDLE], ids=["whole", "tail"])
@pytest.mark.parametrize("prefix", [f"({API}) ", ""])
def test_a_server_whose_uvicorn_alone_stops_has_lost_its_engine(before, prefix):
    found = cause(before + HTTP_STOP.replace(f"({API}) ", prefix))
    assert (found.signature, found.confidence) == ("server-shut-down-unasked", "low")


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(SERVING + ASKED + HTTP_STOP, id="the server logs a signal"),
        pytest.param(SERVING + HTTP_STOP + record(ENGINE, "Shutdown initiated (timeout=0)"), id="the engine does, late"),
        pytest.param(record(API, "Odd.", "WARNING") + READY + HTTP_STOP, id="the level hides both"),
        pytest.param(record(WORKER, "Parent process exited, terminating worker") + HTTP_STOP, id="the tail begins below them"),
        pytest.param(SERVING + raw(API, "INFO:     Shutting down"), id="they may still come"),
        pytest.param(SERVING + "INFO:     Shutting down\nINFO:     Finished server process [7]\n", id="an app's own uvicorn"),
        pytest.param(SERVING + HTTP_STOP + ANSWERED, id="it answers afterwards"),
        pytest.param(SERVING + "^C\n" + HTTP_STOP, id="Ctrl-C"),
    ],
)  # fmt: skip
def test_a_stop_that_may_have_been_asked_for_is_no_crash(text):
    assert last_run(text).outcome == "healthy"


def test_what_a_script_prints_after_its_batch_is_no_error_of_vllms():
    assert (
        last_run(OFFLINE + BAR.format(100) + "ValueError: as the model wrote\n").outcome
        == "healthy"
    )


STEP_FAILED = traceback(ILLEGAL, "<module>", "_run_engine", "step")


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(OFFLINE + by_rank(1, STEP_FAILED) + BAR.format(100), id="another rank's bar"),
        pytest.param(OFFLINE + BAR.format(0).rstrip() + by_rank(0, STEP_FAILED) + traceback("KeyboardInterrupt", "<module>", package="app"), id="glued to a bar, then Ctrl-C"),
        pytest.param(SERVING + traceback(ILLEGAL, "run_engine_loop", "engine_step") + ANSWERED, id="a stream after the loop broke"),
        pytest.param(SERVING + "Fatal Python error: Aborted\n" + ANSWERED, id="a stream after an abort"),
    ],
)  # fmt: skip
def test_what_others_do_later_does_not_bring_an_engine_back(text):
    assert last_run(text).outcome == "runtime_crash"


@pytest.mark.parametrize(
    "error",
    [
        OOM,
        "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.",
        "torch.multiprocessing.spawn.ProcessExitedException: process 0 terminated with signal SIGSEGV",
    ],
)
def test_a_trainer_that_dies_of_what_it_shares_takes_its_engine_along(error):
    died = traceback(error, "<module>", "train", package="trainer")
    assert rule_of(OFFLINE + BAR.format(100) + died) == ("runtime_crash", "host-of-the-engine")


def test_a_requests_error_that_ends_a_hydra_job_is_a_crash():
    refused = traceback("ValueError: too long", "create_completion")
    assert last_run(OFFLINE + refused).outcome == "healthy"
    heading = "Error executing job with overrides: []\n"
    assert last_run(OFFLINE + heading + refused).outcome == "runtime_crash"


@pytest.mark.parametrize(
    "line",
    [
        "CUDA error (hopper/flash_fwd_launch_template.h:199): an illegal memory access",
        ":0:rocdevice.cpp :3020: 5 us: Callback: Queue 0x7f aborting with error : HSA_STATUS_ERROR_EXCEPTION",
        "  what():  CUDA error: an illegal instruction was encountered",
        "HW Exception by GPU node-1 (Agent handle: 0x1b) reason :GPU Hang",
        "batch 3 failed: EngineCore encountered an issue. See stack trace (above) for the root cause.",
        "CRITICAL 03-02 10:00:09 launcher.py:72] AsyncLLMEngine has failed, terminating server process",
        "Segmentation fault (core dumped)",
    ],
)  # fmt: skip
@pytest.mark.parametrize("before", [OFFLINE, OFFLINE + BAR.format(100), SERVING + ANSWERED * 900], ids=["script", "batch", "server"])  # fmt: skip
def test_a_death_without_a_traceback(before, line):
    assert last_run(f"{before}{line}\n").outcome == "runtime_crash"


def test_a_devices_error_counts_without_the_name_of_its_exception():
    caught = "batch 3 failed: CUDA error: an illegal memory access was encountered\n"
    found = last_run(SERVING + ANSWERED * 900 + caught).root_cause
    assert (found.signature, found.confidence) == ("illegal-memory-access", "low")
    assert last_run(SERVING + caught + ANSWERED).outcome == "healthy"


def test_an_error_of_an_exit_hook_is_harmless():
    hook = traceback("RuntimeError: already closed", "_exitfunc", "shutdown")
    assert rule_of(OFFLINE + hook) == ("healthy", "clean-up")


@pytest.mark.parametrize(
    ("error", "outcome"),
    [(OOM, "runtime_crash"), ("AttributeError: 'NoneType' object has no attribute 'recv'", "healthy")],
)  # fmt: skip
def test_a_stop_excuses_only_what_it_can_cause(error, outcome):
    died = logged(ENGINE, "EngineCore encountered a fatal error.", error, "run_busy_loop", "step")
    assert last_run(SERVING + ASKED + HTTP_STOP + died).outcome == outcome


def frames(*places):
    lines = (
        f'  File "/venv/site-packages/{path}", line 9, in {name}\n    call()\n'
        for path, name in places
    )
    return "ERROR:    Exception in ASGI application\nTraceback (most recent call last):\n" + "".join(lines)  # fmt: skip


ASGI = ("uvicorn/protocols/http/httptools_impl.py", "run_asgi")
GENERATE = ("vllm/engine/async_llm_engine.py", "generate")


@pytest.mark.parametrize(
    ("places", "outcome"),
    [
        ([GENERATE, ("vllm/worker/worker.py", "execute_worker")], "runtime_crash"),
        ([GENERATE, ("vllm/core/scheduler.py", "_schedule")], "runtime_crash"),
        ([GENERATE, ("vllm/engine/llm_engine.py", "_validate_model_inputs")], "healthy"),
        ([("vllm/engine/async_llm_engine.py", "add_lora"), ("vllm/worker/worker.py", "add_lora")], "healthy"),
    ],
)  # fmt: skip
def test_a_request_may_hold_the_only_copy_of_the_engines_error(places, outcome):
    run = last_run(SERVING + frames(ASGI, *places) + "OddError: unlucky\n")
    assert run.outcome == outcome


def test_a_request_that_ran_out_of_gpu_memory_is_the_last_word_until_another_is_answered():
    failed = frames(ASGI, GENERATE) + f"{OOM}\n"
    assert last_run(SERVING + failed).root_cause.confidence == "low"
    assert last_run(SERVING + failed + ANSWERED).outcome == "healthy"


@pytest.mark.parametrize(
    "line",
    [
        "python: /llvm/lib/Analysis/Allocation.cpp:43: f(): Assertion `!(a && b)' failed.",
        "python: /llvm/lib/Analysis/Allocation.cpp:43: f(): Assertion `!(a &&",
        "Fatal Python error: Segmentation fault",
        "terminate called after throwing an instance of 'std::bad_alloc'",
    ],
)
def test_native_code_may_speak_on_a_progress_bars_line(line):
    run = last_run(OFFLINE + BAR.format(0).rstrip() + line + "\n")
    assert (run.outcome, run.root_cause.message) == ("runtime_crash", line)


@pytest.mark.parametrize(
    "words", ["Background loop has errored already.", "Engine loop is not running."]
)
def test_a_wrapper_may_log_only_the_words_of_a_dead_engine(words):
    assert last_run(f"{SERVING}2026-03-02 app ERROR {words}\n").outcome == "runtime_crash"


def test_frames_tell_the_engine_where_the_version_is_unknown():
    text = frames(ASGI, GENERATE, ("vllm/worker/worker.py", "execute_worker")) + "OddError: no\n"
    facts = last_run(text, explain=True).why.facts
    assert [fact.value for fact in facts if fact.name == "engine"] == ["V0"]


ENGINE_ERROR = record(None, traceback("RuntimeError: not supported", "forward"), "ERROR", where="engine.py:141")  # fmt: skip
TERMINATED = "Process SpawnProcess-1:\n" + traceback("KeyboardInterrupt: MQLLMEngine terminated")


@pytest.mark.parametrize("stop", [HTTP_STOP + TERMINATED, ASKED + HTTP_STOP])
def test_a_stop_does_not_show_that_the_engine_outlived_its_error(stop):
    assert last_run(SERVING + ENGINE_ERROR + stop).root_cause.message.endswith("not supported")
    assert last_run(SERVING + ENGINE_ERROR + ANSWERED + stop).outcome == "healthy"


def test_uvicorns_shutdown_shows_that_an_excerpts_server_was_up():
    for stop in (HTTP_STOP, "INFO:     Shutting down\n"):
        assert last_run(ENGINE_ERROR + stop).outcome == "runtime_crash"


@pytest.mark.parametrize(("time", "root"), [("10:00:09", "unlucky"), ("10:00:40", "already dead")])  # fmt: skip
def test_an_answer_seconds_before_the_death_excuses_nothing(time, root):
    lost = record(ENGINE, "OddError: unlucky", "ERROR")
    dead = record(
        None, "MQLLMEngine is already dead, terminating", "CRITICAL", time, "launcher.py:9"
    )
    assert root in last_run(SERVING + lost + ANSWERED + dead).root_cause.message


def test_a_call_that_runs_out_of_memory_ends_a_script_but_not_a_server():
    failed = logged(ENGINE, "Invocation of wake_up method failed", OOM)
    assert rule_of(OFFLINE + failed) == ("runtime_crash", "engine-fell-silent")
    assert rule_of(SERVING + failed) == ("healthy", "failed-call")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("[rank1]:[E1201 06:31:02.6 compiler_depend.ts:444] SelfAttentionOperation setup failed!", "setup failed!"),
        ("Synapse detected a device critical error that requires a restart.", "a restart."),
        ("Translate to LLVM IR failedLLVM ERROR: Failed to translate", "Failed to translate"),
        ('    |   File "/v/vllm/engine/llm_engine.py", line 1, in step\n    |     call()\n    | KeyError: 7', "KeyError: 7"),
    ],
)  # fmt: skip
def test_more_last_words_without_a_heading(text, error):
    assert last_run(f"{SERVING}{text}\n").root_cause.message.endswith(error)


def test_a_task_that_ran_out_of_gpu_memory_unfetched_ends_a_trainer():
    heading = (
        "Unhandled error (suppress with 'RAY_IGNORE_UNHANDLED_ERRORS=1'): ray::Worker.update()"
    )
    frame = '  File "/work/train.py", line 4, in update\n    loss.backward()'
    failed = raw("TaskRunner pid=5", f"{heading}\n{frame}\n{OOM}")
    assert last_run(OFFLINE + BAR.format(100) + failed).outcome == "runtime_crash"


DIED = "Engine core proc EngineCore_DP0 died unexpectedly, shutting down client."


@pytest.mark.parametrize(
    "line",
    [
        record(None, DIED, "ERROR"),
        f"2026-03-02 10:00:09,315 - vllm.v1.engine.core_client - ERROR - {DIED}\n",
        f"ERROR:vllm.v1.engine.core_client: {DIED}\n",
    ],
)
def test_an_app_that_embeds_the_engine_dies_with_it_in_any_logging_format(line):
    app = (
        OFFLINE + "INFO:     Started server process [1]\nINFO:     Application startup complete.\n"
    )
    assert last_run(app + line).root_cause.message == DIED


def test_a_step_that_ran_out_of_time_is_no_vanished_process():
    waited = frames((GENERATE[0], "run_engine_loop")).partition("\n")[2].replace("call()", "raise TimeoutError")  # fmt: skip
    dead = traceback(
        "vllm.engine.async_llm_engine.AsyncEngineDeadError: Task finished unexpectedly."
    )
    joint = (
        "TimeoutError\n\nThe above exception was the direct cause of the following exception:\n\n"
    )
    assert last_run(waited + joint + dead).root_cause.signature == "engine-step-timed-out"

    announced = record(None, "Engine iteration timed out. This should never happen!", "ERROR", "10:01:30")  # fmt: skip
    timed_out = announced + waited + joint + dead
    assert last_run(SERVING + timed_out).root_cause.message.startswith("Engine iteration")
    failed = logged("VllmWorkerProcess pid=9", "Exception in worker", OOM, "_run_worker_process")
    assert last_run(SERVING + failed + timed_out).root_cause.message == OOM
