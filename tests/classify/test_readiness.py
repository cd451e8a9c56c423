import pytest

from tests.logs import API, ENGINE, OOM, failed_start, last_run, logged, record, start, traceback
from vllm_triage import analyze_text

QUIET = record(None, "Casting torch.bfloat16 to torch.float16.", "WARNING")
LOADED = record(ENGINE, "init engine (profile, create kv cache, warmup model) took 9 s")
BANNER = record(None, "vLLM API server version 0.11.0")


@pytest.mark.parametrize(
    "sign",
    [
        "step:1 - actor/entropy:0.4\n",
        "{'loss': 0.0, 'reward': 0.5}\n",
        "Training Progress:   1%|  | 1/100 [01:00<99:00]\n",
        record(None, "Executor is already sleeping.", "WARNING"),
    ],
)
def test_a_trainer_that_logs_only_warnings_is_ready_once_it_works(sign):
    assert last_run(QUIET).outcome == "incomplete"
    assert last_run(QUIET + sign).outcome == "healthy"


def test_a_headless_node_is_ready_without_an_http_server():
    engines = "Launching 2 data parallel engine(s) in headless mode, with head node address a."
    workers = "Launching vLLM (v0.20.1) headless multiproc executor, with head node address a"
    captured = record("Worker_TP2 pid=9", "Graph capturing finished in 9 secs, took 0.50 GiB")
    assert last_run(BANNER + LOADED + captured).outcome == "incomplete"
    assert last_run(BANNER + record(None, engines) + LOADED).outcome == "healthy"
    assert last_run(BANNER + record(None, workers)).outcome == "incomplete"
    assert last_run(BANNER + record(None, workers) + captured).outcome == "healthy"


@pytest.mark.parametrize(
    ("functions", "outcome"),
    [
        (("execute_model", "forward"), "runtime_crash"),
        (("profile_run", "execute_model", "forward"), "startup_failure"),
        (("from_engine_args", "odd"), "startup_failure"),
        (("<module>", "add_request"), "runtime_crash"),
        (("propose_draft_token_ids", "propose"), "runtime_crash"),
        (("create_chat_completion", "odd"), "healthy"),
    ],
)
def test_a_bare_traceback_is_placed_by_its_frames(functions, outcome):
    assert last_run(traceback("OddError: no", *functions)).outcome == outcome


@pytest.mark.parametrize("method", ["apply_model", "reset_prefix_cache", "wait_for_completion"])
def test_a_call_to_a_built_engine_comes_after_ready(method):
    text = traceback("OddError: no", "<module>", method).replace("mod.py", "entrypoints/llm.py")
    assert last_run(text).outcome == "runtime_crash"


def test_frames_that_a_start_up_shares_give_way_to_a_traceback_that_shows_one():
    inner = logged(None, "Error in model execution", OOM, "execute_model")
    assert (
        last_run(inner + traceback(OOM, "run_mp_engine", "profile_run")).outcome
        == "startup_failure"
    )


def test_a_trainers_new_weights_are_loaded_while_serving():
    opened = record(ENGINE, "Initializing a V1 LLM engine (v0.11.0) with config: model='m'")
    failed = traceback("OddError: no", "<module>", "load_weights")
    assert last_run(opened + LOADED + failed).outcome == "runtime_crash"


def test_an_engine_that_is_up_is_not_yet_a_server():
    tasks = record("APIServer pid=1", "Supported tasks: ['generate']")
    assert last_run(LOADED).outcome == "healthy"
    assert last_run(LOADED + tasks).outcome == "incomplete"
    assert (
        last_run(LOADED + traceback("OddError: no", "<module>", "init_app_state")).outcome
        == "startup_failure"
    )


def test_a_stop_of_vllms_http_server_shows_that_the_end_of_the_start_was_left_out():
    engine_stop = record(ENGINE, "[shutdown] EngineCore: trigger received signal=SIGTERM")
    http_stop = record(API, "[shutdown] API server: shutdown triggered")
    assert last_run(start() + engine_stop).outcome == "startup_failure"
    assert last_run(start() + "...\n" + http_stop + engine_stop).outcome == "healthy"
    assert last_run(failed_start() + http_stop).outcome == "startup_failure"


BATCH_RUNNER = record(None, "vLLM batch processing API version 0.18.0") + record(
    None, "args: Namespace(subparser='run-batch', model='acme/m', input_file='a', seed=0)"
)


@pytest.mark.parametrize(
    "sign",
    [
        record(None, "Reading batch from a..."),
        "Running batch: 100% Completed | 3/3 [00:00<00:00, 36.85req/s]\n",
    ],
)
def test_the_batch_runner_is_ready_without_an_http_server(sign):
    assert last_run(BATCH_RUNNER + LOADED).outcome == "incomplete"
    assert last_run(BATCH_RUNNER + LOADED + sign).outcome == "healthy"


@pytest.mark.parametrize(
    ("rest", "outcome"),
    [
        ("", "incomplete"),
        ("Killed\n", "startup_failure"),
        (record(ENGINE, "Initializing a V1 LLM engine (v0.35.0) with config: model='m'"), "incomplete"),
    ],
)  # fmt: skip
def test_the_batch_runner_may_read_its_input_before_it_has_an_engine(rest, outcome):
    reads = "Reading batch from a...\nThe following fields were present in the request but ignored"
    report = analyze_text(BATCH_RUNNER + record(None, reads) + rest)
    assert [run.outcome for run in report.runs] == [outcome]


def test_the_batch_runner_is_not_given_a_servers_command():
    failed = logged(ENGINE, "EngineCore failed to start.", OOM, "run_engine_core", "profile_run")
    run = last_run(BATCH_RUNNER + failed)
    assert run.environment.vllm_version == "0.18.0"
    assert any(fix.set for fix in run.fixes)
    assert not any(fix.command for fix in run.fixes)
