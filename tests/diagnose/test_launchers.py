"""A script's launcher tells of an error code. Whose error is it?"""

import pytest

from tests.logs import OFFLINE, by_rank, cause, last_run, stack
from tests.parse.test_endings import LAUNCHERS

MAIN, WORK = "/w/train.py <module>", "/w/train.py main"
BUG = "KeyError: 3"
PEER_LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:5"
TORCHRUN = f"{LAUNCHERS[0]}\n" + stack(
    "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
    "/venv/bin/torchrun <module>",
    "torch/distributed/launcher/api.py launch_agent",
)
IGNORED = "Exception ignored in: <function Pool.__del__ at 0x7>\n" + stack(
    "OSError: handle is closed", "/w/train.py __del__"
)


@pytest.mark.parametrize("told", [*LAUNCHERS, TORCHRUN])
def test_a_code_that_no_error_explains_is_a_crash(told):
    run = last_run(f"{OFFLINE}{told}\n")
    assert (run.outcome, run.root_cause.signature) == ("runtime_crash", "exited-without-error")


@pytest.mark.parametrize(
    "error",
    [
        pytest.param(by_rank(0, stack(BUG, MAIN, WORK)), id="uncaught"),
        pytest.param(stack(BUG, WORK), id="printed"),
        pytest.param(stack(BUG, MAIN, WORK) + IGNORED, id="before a clean-up"),
    ],
)
def test_the_scripts_own_bug_explains_the_code(error):
    assert last_run(OFFLINE + error + TORCHRUN).outcome == "healthy"


def test_a_step_that_failed_before_vllm_started_is_not_its_end():
    assert last_run(f"{LAUNCHERS[1]}\n{OFFLINE.splitlines()[0]}\n").outcome == "incomplete"


def test_the_bug_that_ended_one_rank_is_the_root_where_the_others_only_miss_it():
    other = by_rank(1, stack(PEER_LOST, MAIN, "vllm/engine/llm_engine.py step"))
    assert cause(OFFLINE + by_rank(0, stack(BUG, MAIN, WORK)) + other + TORCHRUN).message == BUG
    assert cause(OFFLINE + other + TORCHRUN).message == PEER_LOST
