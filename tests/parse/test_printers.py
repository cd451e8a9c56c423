"""A script's last error, as other printers than Python's own hook write it."""

import io
import logging

import pytest
from rich.console import Console
from rich.logging import RichHandler

from tests.logs import OFFLINE, cause, last_run, stack

ERROR = "RuntimeError: bad shape"
FRAMES = ("/w/job.py main", "vllm/entrypoints/llm.py generate", "vllm/engine/llm_engine.py step")
IN_GENERATE = stack(ERROR, *FRAMES)


@pytest.mark.parametrize("width", [80, 87, 100, 120, 200])
def test_richs_log_handler_may_wrap_the_frames_anywhere(width):
    console = Console(file=io.StringIO(), width=width)
    record = logging.LogRecord(
        "job", logging.ERROR, "job.py", 10, f"failed\n{IN_GENERATE}", (), None
    )
    RichHandler(console=console).emit(record)
    run = last_run(OFFLINE + console.file.getvalue())
    assert (run.outcome, run.root_cause.message) == ("runtime_crash", ERROR)
    assert run.root_cause.location == cause(OFFLINE + IN_GENERATE).location


def test_a_repr_below_the_frames_is_their_exception():
    log = stack("RuntimeError('bad shape')", *FRAMES, top=False) + "Results are in out/\n"
    assert cause(OFFLINE + log).message == ERROR


def test_a_wrapped_raise_is_no_such_repr():
    log = stack(f"RuntimeError(text)\n{ERROR}", *FRAMES[:-1], f"{FRAMES[-1]} raise")
    assert cause(OFFLINE + log).message == ERROR


def test_a_pools_quotation_marks_are_no_part_of_the_message():
    remote = f'multiprocessing.pool.RemoteTraceback: \n"""\n{IN_GENERATE}"""\n'
    chained = "\nThe above exception was the direct cause of the following exception:\n\n"
    assert cause(OFFLINE + remote + chained + stack(ERROR, "/w/job.py <module>")).message == ERROR
