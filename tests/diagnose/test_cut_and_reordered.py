"""Logs with pieces left out, or put together in another order than they were written."""

import pytest

from tests.logs import (
    ANSWERED,
    API,
    ENGINE,
    OFFLINE,
    READY,
    SERVING,
    by_rank,
    last_run,
    logged,
    outcomes,
    raw,
    record,
    stack,
    start,
)
from vllm_triage import analyze_text

BUG = "IndexError: index out of range in self"
WORKERS_ERROR = logged(
    "Worker pid=80",
    "WorkerProc hit an exception.",
    BUG,
    *("worker_busy_loop", "execute_model"),
    time="11:00:00",
)
ENGINE_GONE = record(
    API, "Engine core proc EngineCore died unexpectedly, shutting down client.", "ERROR", "11:00:00"
)
BROKEN_STEP = stack(
    BUG, "vllm/v1/engine/core.py step", "vllm/v1/worker/gpu_worker.py execute_model"
)
SCRIPTS_END = stack(BUG, "/app/run.py <module>", "vllm/entrypoints/llm.py generate")
BAR = "Processed prompts:   0%|          | 0/8 [00:00<?, ?it/s]\n"
FINISHED_BAR = "Processed prompts: 100%|##########| 8/8 [00:03<00:00]\n"
LOADING = "Loading safetensors checkpoint shards:   0% Completed | 0/1 [00:00<?, ?it/s]\n"


@pytest.mark.parametrize("error", [WORKERS_ERROR, ENGINE_GONE], ids=["traceback", "notice"])
def test_an_error_that_is_pasted_above_its_start_goes_by_its_time(error):
    (run,) = analyze_text(error + SERVING).runs
    in_order = last_run(SERVING + error)
    assert run.outcome == in_order.outcome == "runtime_crash"
    assert run.root_cause.fingerprint == in_order.root_cause.fingerprint
    assert run.environment.vllm_version == "0.20.1"


@pytest.mark.parametrize("error", [WORKERS_ERROR, BROKEN_STEP], ids=["logged", "raw"])
def test_a_crash_above_a_later_start_is_a_run_of_its_own(error):
    restart = start("11:05:00") + READY + ANSWERED
    assert outcomes(error + restart) == ["runtime_crash", "healthy"]


def test_a_requests_error_that_is_quoted_above_its_whole_log_adds_no_run():
    error = logged(API, "Error in preprocessing prompt inputs", BUG, "create_completion")
    later = record(API, "Avg prompt throughput: 1.0 tokens/s", time="10:09:00")
    assert outcomes(error + SERVING + error + ANSWERED + later) == ["healthy"]


def test_what_a_start_logs_before_its_banner_stays_in_it():
    plugin = logged(None, "Failed to load plugin x", BUG, "load_plugins_by_group", time="09:59:58")
    assert outcomes(plugin + SERVING) == ["healthy"]


def test_a_scripts_end_above_a_start_that_did_no_work_is_that_starts():
    assert outcomes(SCRIPTS_END + OFFLINE + LOADING) == ["runtime_crash"]
    assert outcomes(SCRIPTS_END + OFFLINE + FINISHED_BAR) == ["runtime_crash", "healthy"]


@pytest.mark.parametrize(
    "step", [LOADING, record(ENGINE, "Starting to load model acme/m...")], ids=["bar", "record"]
)
def test_an_error_above_a_step_of_a_start_does_not_make_that_start_healthy(step):
    # A warm-up runs the model too, so these frames do not place the error.
    in_the_model = stack(BUG, "vllm/v1/worker/gpu_worker.py execute_model", top=False)
    assert last_run(in_the_model + step).outcome == "startup_failure"
    assert last_run(BROKEN_STEP + step).outcome == "runtime_crash"


def test_an_error_that_a_start_went_on_after_does_not_show_readiness():
    caught = logged(ENGINE, "Warm-up failed", BUG, "process_inputs")
    assert (
        last_run(start() + caught + record(ENGINE, "Available KV cache memory: 9.0 GiB")).outcome
        == "incomplete"
    )


def test_a_scripts_stderr_with_a_kill_above_its_stdout_is_one_run():
    assert outcomes(f"{BAR}Killed\n{OFFLINE}") == ["runtime_crash"]


def test_a_finished_batch_on_stderr_excuses_the_engines_exit_on_stdout_below_it():
    assert outcomes(FINISHED_BAR + OFFLINE + ENGINE_GONE.replace(API, ENGINE)) == ["healthy"]


def test_a_calls_error_shows_readiness_where_the_end_of_the_start_is_left_out():
    refused = raw(API, stack(BUG, "vllm/v1/engine/async_llm.py wake_up"))
    in_use = record(ENGINE, "Executor is already sleeping.", "WARNING", "11:00:00")
    run = last_run(f"{start()}...\n{refused}{in_use}")
    assert (run.outcome, [fault.message for fault in run.request_faults]) == ("healthy", [BUG])


def test_a_bar_that_never_moves_does_not_outlive_a_ranks_last_error():
    text = f"{OFFLINE.splitlines()[0]}\n...\n{by_rank(0, BUG)}"
    assert last_run(text + BAR).root_cause.message == BUG
    assert last_run(text + BAR + FINISHED_BAR).outcome == "healthy"
