"""An engine's fatal error stays fatal, whatever is raised or printed around it."""

import pytest

from tests.logs import DURING, OFFLINE, SERVING, last_run, record, stack

BUG = "IndexError: index out of range in self"
CTRL_C = stack("KeyboardInterrupt", "/w/job.py <module>", "/w/job.py main")
IN_A_STEP = ("vllm/engine/llm_engine.py step", "vllm/worker/worker.py execute_model")


@pytest.mark.parametrize(
    "heading", ["ERROR:    Exception in ASGI application", "--- Logging error ---"]
)
def test_the_end_of_the_engines_process_outranks_a_heading_above_it(heading):
    end = stack(BUG, "vllm/v1/engine/core.py run_engine_core", *IN_A_STEP)
    assert last_run(f"{SERVING}{heading}\n{end}").root_cause.message == BUG


def test_ctrl_c_while_a_failed_step_is_handled_does_not_make_it_a_stop():
    run = last_run(OFFLINE + stack(BUG, *IN_A_STEP) + DURING + CTRL_C)
    assert run.outcome == "runtime_crash"
    assert run.root_cause.message.startswith(BUG)


@pytest.mark.parametrize("frames", [["vllm/a.py compile", "vllm/b.py look_up"], IN_A_STEP[1:]])
def test_ctrl_c_while_a_failed_look_up_is_handled_is_a_stop(frames):
    miss = stack("KeyError: 1", *frames)
    assert last_run(OFFLINE + miss + DURING + CTRL_C).outcome == "healthy"


def test_a_library_that_gives_up_on_a_call_to_vllm_does_no_side_work():
    call = stack(BUG, "tenacity/__init__.py call", "vllm/entrypoints/llm.py generate")
    gave_up = stack("tenacity.RetryError: gave up", "acme/run.py main", "tenacity/__init__.py iter")
    assert last_run(OFFLINE + call + DURING + gave_up).outcome == "runtime_crash"


@pytest.mark.parametrize(
    ("function", "outcome"), [("forward", "runtime_crash"), ("_call_hf_processor", "healthy")]
)
def test_a_requests_error_without_its_top_is_the_engines_if_the_model_raised_it(function, outcome):
    tail = stack(BUG, f"vllm/model_executor/models/llava.py {function}", top=False)
    logged = record(None, tail, "ERROR", "10:00:30", "serving_chat.py:665")
    assert last_run(SERVING + logged).outcome == outcome
